/* The one program of the tests' image. Usage: workload CPU_SECONDS MIB [PORT] */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MIB = 1024 * 1024 };
static char buffer[MIB];

/* Sends 2 MiB to the test's server, which slirp4netns shows at this address, and takes all that it answers. */
static int talk(int port) {
    struct sockaddr_in server = {AF_INET, htons(port), {inet_addr("10.0.2.2")}};
    int link = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(link, (struct sockaddr *)&server, sizeof server)) return 8;
    for (int i = 0; i < 2; i++)
        if (write(link, buffer, MIB) != MIB) return 9;
    while (read(link, buffer, MIB) > 0);
    return 0;
}

int main(int count, char **arguments) {
    if (count < 3) return 2;
    size_t size = (size_t)atoi(arguments[2]) * MIB;
    memset(mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, size);
    /* The process's clock began in the container runtime, so only the difference is ours. */
    for (clock_t began = clock(); clock() - began < atof(arguments[1]) * CLOCKS_PER_SEC;);
    int status = count > 3 ? talk(atoi(arguments[3])) : 0;
    usleep(200000);
    return status;
}
