/* A stand-in for libnvidia-ml.so.1, which the real nvidia-ml-py loads. Each call reads the file $FAKE_GPUS:
 *   gpu PERCENT MILLIJOULES WATTS    a device; its counter also grows with the clock
 *   process PID BYTES PERCENT        a process on the device above
 * A figure of -1 is not supported, as on an old or partitioned GPU. A device's PERCENT of -2 forbids it. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SUCCESS, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };
typedef struct { unsigned pid; unsigned long long bytes; unsigned instances[2]; } Process;
typedef struct { unsigned pid; unsigned long long microseconds; unsigned percent, others[3]; } Sample;
typedef struct { long long figures[3], processes[8][3]; unsigned count; } Gpu;

static Gpu gpus[4];

static unsigned load(void) {
    FILE *file = fopen(getenv("FAKE_GPUS"), "r");
    char kind[16];
    long long a, b, c;
    unsigned count = 0;
    while (fscanf(file, "%15s %lld %lld %lld", kind, &a, &b, &c) == 4) {
        if (kind[0] == 'g') gpus[count++].count = 0;
        Gpu *gpu = &gpus[count - 1];
        long long *row = kind[0] == 'g' ? gpu->figures : gpu->processes[gpu->count++];
        row[0] = a, row[1] = b, row[2] = c;
    }
    fclose(file);
    return count;
}

int nvmlInitWithFlags(unsigned flags) { return SUCCESS; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = load();
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **gpu) {
    *gpu = &gpus[index];
    return gpus[index].figures[0] == -2 ? NO_PERMISSION : SUCCESS;
}

int nvmlDeviceGetUtilizationRates(Gpu *gpu, unsigned *rates) {
    load();
    rates[0] = gpu->figures[0];
    return gpu->figures[0] < 0 ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetTotalEnergyConsumption(Gpu *gpu, unsigned long long *millijoules) {
    struct timespec now;
    load();
    clock_gettime(CLOCK_MONOTONIC, &now);
    *millijoules = gpu->figures[1] + gpu->figures[2] * (now.tv_sec * 1000 + now.tv_nsec / 1000000);
    return gpu->figures[1] < 0 ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Gpu *gpu, unsigned *count, Process *found) {
    load();
    unsigned room = *count;
    if ((*count = gpu->count) > room) return INSUFFICIENT_SIZE;
    for (unsigned n = 0; n < gpu->count; n++) found[n] = (Process){gpu->processes[n][0], gpu->processes[n][1]};
    return SUCCESS;
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(Gpu *gpu, unsigned *count, Process *found) {
    *count = 0;
    return SUCCESS;
}

/* Only processes that were busy have a sample. */
int nvmlDeviceGetProcessUtilization(Gpu *gpu, Sample *samples, unsigned *count, unsigned long long since) {
    load();
    *count = 0;
    for (unsigned n = 0; n < gpu->count; n++) {
        long long *process = gpu->processes[n];
        if (process[2] < 0) return NOT_SUPPORTED;
        if (process[2] && samples) samples[*count] = (Sample){process[0], since + 1, process[2]};
        *count += process[2] > 0;
    }
    return !*count ? NOT_FOUND : samples ? SUCCESS : INSUFFICIENT_SIZE;
}
