"""What several test files share: datasets, servers, ways to run commands, and second implementations."""
