/* Workloads whose true use is known. Linked statically, so that starting one reads next to nothing. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK = 64 * 1024, MIB = 1024 * 1024 };
static char buffer[BLOCK];

static void read_mib(int from, int mebibytes) {
    for (int i = 0; i < mebibytes * (MIB / BLOCK); i++)
        for (long got = 0, more; got < BLOCK; got += more)
            if ((more = read(from, buffer, BLOCK - got)) <= 0) exit(9);
}

static void write_mib(int to, int mebibytes) {
    for (int i = 0; i < mebibytes * (MIB / BLOCK); i++)
        if (write(to, buffer, BLOCK) != BLOCK) exit(9);
}

static char *hold(int mebibytes) {
    size_t size = (size_t)mebibytes * MIB;
    return memset(mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, size);
}

static void burn(double seconds) {
    struct timespec used;
    do {
        for (volatile int i = 0; i < 100000; i++);
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    } while (used.tv_sec + used.tv_nsec / 1e9 < seconds);
}

static void *nap(void *unused) {
    for (int i = 0; i < 500; i++) usleep(200);
    return unused;
}

static void reap_all(void) { while (wait(0) > 0); }
static int zeros(void) { return open("/dev/zero", O_RDONLY); }
static int scratch(void) { return open("scratch", O_WRONLY | O_CREAT | O_TRUNC, 0644); }

int main(int count, char **arguments) {
    const char *name = count > 1 ? arguments[1] : "";
    int one[2], two[2];
    if (!strcmp(name, "brief")) {
        read_mib(zeros(), 1);
        burn(0.02);
    } else if (!strcmp(name, "children")) {
        for (int i = 0; i < 500; i++) {
            if (!fork()) { read_mib(zeros(), 1); burn(0.002); _exit(0); }
            reap_all();
        }
    } else if (!strcmp(name, "pipeline")) {
        if (pipe(one) || pipe(two)) return 9;
        if (!fork()) { write_mib(one[1], 64); _exit(0); }
        if (!fork()) { for (int i = 0; i < 64; i++) { read_mib(one[0], 1); write_mib(two[1], 1); } _exit(0); }
        int null = open("/dev/null", O_WRONLY);
        for (int i = 0; i < 64; i++) { read_mib(two[0], 1); write_mib(null, 1); }
        reap_all();
    } else if (!strcmp(name, "threads")) {
        pthread_t threads[8];
        for (int i = 0; i < 8; i++) pthread_create(&threads[i], 0, nap, 0);
        for (int i = 0; i < 8; i++) pthread_join(threads[i], 0);
    } else if (!strcmp(name, "spike")) {
        usleep(300000);
        if (!fork()) { hold(300); usleep(50000); _exit(0); }
        reap_all();
        /* Longer than the slowest pace of sampling, so that the last sample comes after the spike. */
        usleep(2000000);
    } else if (!strcmp(name, "concurrent")) {
        /* Neither child lets go until both have held their memory for a while. */
        if (pipe(one) || pipe(two)) return 9;
        for (int i = 0; i < 2; i++)
            if (!fork()) { close(two[1]); hold(200); close(one[1]); _exit(read(two[0], buffer, 1)); }
        close(one[1]);
        if (read(one[0], buffer, 1)) return 9;
        usleep(1500000);
        close(two[1]);
        reap_all();
    } else if (!strcmp(name, "shared")) {
        hold(200);
        for (int i = 0; i < 3; i++) if (!fork()) { usleep(1500000); _exit(0); }
        reap_all();
    } else if (!strcmp(name, "copying")) {
        char *memory = hold(100);
        for (int i = 0; i < 2; i++)
            if (!fork()) { usleep(700000); memset(memory, 2, 100 * MIB); usleep(2500000); _exit(0); }
        reap_all();
    } else if (!strcmp(name, "spawning")) {
        hold(200);
        for (int i = 0; i < 2000; i++) {
            if (!vfork()) { usleep(300); _exit(0); }
            reap_all();
        }
    } else if (!strcmp(name, "orphan") || !strcmp(name, "survivor")) {
        /* The job waits until the writing is done, but never for the writer. */
        if (pipe(one)) return 9;
        if (!fork()) {
            if (!fork()) {
                int file = scratch();
                write_mib(file, 64);
                if (!strcmp(name, "survivor")) { close(one[1]); close(1); close(2); sleep(2); }
            }
            _exit(0);
        }
        close(one[1]);
        reap_all();
        return read(one[0], buffer, 1);
    } else if (!strcmp(name, "killed")) {
        write_mib(scratch(), 32);
        hold(100);
        raise(SIGKILL);
    } else if (!strcmp(name, "ten")) {
        for (int i = 0; i < 9; i++) if (!fork()) break;
        sleep(atoi(arguments[2]));
        reap_all();
    } else {
        return 2;
    }
    return 0;
}
