/* Preloaded into a program, it stops that program just before one call, as Ctrl-Z or a frozen machine would.
 * PAUSE_AT names the call and the start of the file's name, such as "unlink val-000000.tar".
 * For rename that is the new name, and fsync has none. PAUSE_AFTER lets that many such calls pass first. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int calls_seen;

static void pause_if_due(const char *call, const char *path) {
    const char *wanted = getenv("PAUSE_AT"), *after = getenv("PAUSE_AFTER"), *slash = strrchr(path, '/');
    char line[300];
    snprintf(line, sizeof line, "%s %s", call, slash ? slash + 1 : path);
    if (!wanted || strncmp(line, wanted, strlen(wanted)))
        return;
    if (__sync_fetch_and_add(&calls_seen, 1) == (after ? atoi(after) : 0))
        raise(SIGSTOP);
}

int fsync(int file) {
    int (*real)(int) = dlsym(RTLD_NEXT, "fsync");
    pause_if_due("fsync", "");
    return real(file);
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
