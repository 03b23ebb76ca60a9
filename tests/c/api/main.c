/* Tests the C API. Run it in a copy of test_assets/archives, with the names of the suites. */
#include "support.h"

static const struct {
    const char *name;
    void (*run)(void);
} SUITES[] = {
    {"open", test_open},       {"kernels", test_kernels},         {"extensions", test_extensions},
    {"loader", test_loader},   {"environment", test_environment}, {"discovery", test_discovery},
    {"threads", test_threads}, {"exhaustion", test_exhaustion},   {"survival", test_survival},
};

static void run(const char *name) {
    for (size_t i = 0; i < sizeof SUITES / sizeof *SUITES; i++) {
        if (strcmp(SUITES[i].name, name) == 0) {
            SUITES[i].run();
            printf("ran %s\n", name);
            return;
        }
    }
    printf("no suite is called %s\n", name);
    exit(2);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; i++) run(argv[i]);
    return failure_count() != 0;
}
