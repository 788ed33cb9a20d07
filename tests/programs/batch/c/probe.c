/* A job that tells what reaches it, in files named after its job number. It ignores its arguments. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile sig_atomic_t received;

static void on_signal(int number) { received = number; }

static void tell(const char *what, const char *text) {
    char name[100];
    snprintf(name, sizeof name, "%s.%s", getenv("LSB_JOBID"), what);
    FILE *file = fopen(name, "a");
    fprintf(file, "%s\n", text ? text : "missing");
    fclose(file);
}

static int exists(const char *path) { return access(path, F_OK) == 0; }

int main(void) {
    signal(SIGUSR1, on_signal);
    signal(SIGUSR2, on_signal);
    tell("function", getenv("BASH_FUNC_module%%") ? "exported" : NULL);
    tell("variable", getenv("a.b"));
    while (!exists("go") && exists("conf")) {
        if (received) {
            tell("signal", received == SIGUSR1 ? "USR1" : "USR2");
            received = 0;
        }
        usleep(20000);
    }
    tell("end", "saved");
    return 7;
}
