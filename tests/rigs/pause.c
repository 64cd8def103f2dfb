/* Preloaded into a program, it stops that program just before one call, as Ctrl-Z or a frozen machine would.
 * PAUSE_AT names the call and the start of the file's name, such as "unlink val-000000.tar".
 * For rename that is the new name. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int has_paused;

static void pause_if_due(const char *call, const char *path) {
    const char *wanted = getenv("PAUSE_AT"), *slash = strrchr(path, '/');
    char line[300];
    snprintf(line, sizeof line, "%s %s", call, slash ? slash + 1 : path);
    if (wanted && !strncmp(line, wanted, strlen(wanted)) && !__sync_lock_test_and_set(&has_paused, 1))
        raise(SIGSTOP);
}

int unlink(const char *path) {
    int (*real)(const char *) = dlsym(RTLD_NEXT, "unlink");
    pause_if_due("unlink", path);
    return real(path);
}

int rename(const char *from, const char *to) {
    int (*real)(const char *, const char *) = dlsym(RTLD_NEXT, "rename");
    pause_if_due("rename", to);
    return real(from, to);
}
