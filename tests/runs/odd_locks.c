/* Preloaded, this gives the folder $ODD_FOLDER the locks of a cluster's disk. They fail with the
   error $ODD_ERRNO; or, if that is 0, no other process sees them, as if it were on another node. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int is_odd(int fd) {
    char link[64], path[4096] = {0};
    const char *folder = getenv("ODD_FOLDER");
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && !strncmp(path, folder, strlen(folder));
}

int fcntl(int fd, int command, ...) {
    int (*real)(int, int, ...) = dlsym(RTLD_NEXT, "fcntl");
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if ((command == F_SETLK || command == F_SETLKW || command == F_GETLK) && is_odd(fd)) {
        if ((errno = atoi(getenv("ODD_ERRNO"))))
            return -1;
        ((struct flock *)argument)->l_start += (off_t)getpid() << 32;
    }
    return real(fd, command, argument);
}

int fcntl64(int fd, int command, ...) __attribute__((alias("fcntl")));
