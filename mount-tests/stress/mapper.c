/* Uses shared mappings of the mount as the buffers of reads and writes on the mount, so that page
 * faults arrive in the middle of other requests. Exits with 3 if it sees wrong bytes. */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 160 << 10, HALF = SIZE / 2 };

static void must(int holds, const char *what) {
    if (!holds) {
        perror(what);
        exit(1);
    }
}

static char *map_new(const char *name, int *file) {
    unlink(name);
    *file = open(name, O_RDWR | O_CREAT | O_EXCL, 0644);
    must(*file >= 0, name);
    must(ftruncate(*file, SIZE) == 0, "ftruncate");
    char *bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, *file, 0);
    must(bytes != MAP_FAILED, "mmap");
    return bytes;
}

static void drop_pages(int file, char *bytes) {
    must(msync(bytes, SIZE, MS_SYNC) == 0, "msync");
    must(madvise(bytes, SIZE, MADV_DONTNEED) == 0, "madvise");
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
}

int main(void) {
    int a, b;
    char *in_a = map_new("a", &a), *in_b = map_new("b", &b), fill = (char)(getpid() | 1);
    memset(in_a, fill, HALF);
    must(pwrite(a, in_a, HALF, HALF) == HALF, "write from the file's own mapping");
    drop_pages(a, in_a);
    must(pwrite(b, in_a, HALF, 0) == HALF, "write from an absent mapping");
    drop_pages(a, in_a);
    must(pread(a, in_b + HALF, HALF, HALF) == HALF, "read into an absent mapping");
    drop_pages(b, in_b);
    for (int at = 0; at < SIZE; at++) {
        if (in_a[at] != fill || in_b[at] != fill) {
            fprintf(stderr, "wrong byte at %d\n", at);
            return 3;
        }
    }
    /* The kernel writes these dirty pages out in the middle of the exec. */
    memset(in_b, 0, SIZE);
    execlp("true", "true", (char *)NULL);
    must(0, "exec");
}
