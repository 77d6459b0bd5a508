// Preloaded, this makes every sync do nothing, to show that the test of power cuts can fail.
#include <unistd.h>

int fsync(int fd)
{
    (void)fd;
    return 0;
}

int fdatasync(int fildes)
{
    return fsync(fildes);
}

int syncfs(int fd)
{
    return fsync(fd);
}
