#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL };

bool file_read_text(const char *path, char *buffer, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;

    ssize_t length = read(fd, buffer, size - 1);
    close(fd);
    buffer[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}

bool file_read_number(const char *path, const char *label, uint64_t *number)
{
    char text[1 << 16];
    const char *place = file_read_text(path, text, sizeof text) ? strstr(text, label) : NULL;
    *number = place ? strtoull(place + strlen(label), NULL, 10) : 0;
    return place != NULL;
}

bool file_write(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (written < 0)
            return false;
        done += written;
    }
    return true;
}

int file_create_unnamed(const char *name)
{
    return memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

bool file_fill_and_seal(int fd, const void *data, size_t size)
{
    return file_write(fd, data, size) && fcntl(fd, F_ADD_SEALS, SEALS) == 0;
}

int file_seal(const char *name, const void *data, size_t size)
{
    int fd = file_create_unnamed(name);
    if (fd >= 0 && !file_fill_and_seal(fd, data, size))
        file_close(&fd);
    return fd;
}

char *file_load(int fd, size_t size_max, size_t *size)
{
    // The seals show that it is in memory, so that reading it cannot block.
    int seals = fcntl(fd, F_GET_SEALS);
    struct stat status;
    if (seals < 0 || (seals & SEALS) != SEALS || fstat(fd, &status) < 0 ||
        (size_t)status.st_size > size_max) {
        errno = EINVAL;
        return NULL;
    }

    char *data = malloc(status.st_size + 1);
    if (!data || pread(fd, data, status.st_size, 0) != status.st_size) {
        free(data);
        return NULL;
    }

    data[status.st_size] = '\0';
    *size = status.st_size;
    return data;
}

void file_close(int *fd)
{
    int closing = *fd;
    int number = errno;

    *fd = -1;
    if (closing >= 0)
        close(closing);
    errno = number;
}

bool file_is_same(int fd, int other_fd)
{
    struct stat one;
    struct stat other;
    return fstat(fd, &one) == 0 && fstat(other_fd, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}
