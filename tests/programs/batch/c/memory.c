/* Jobs that look larger than they are. Each writes `ready` once it has its memory, and runs until `go` is there. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (100 << 20)

static int goes_on(void) { return access("go", F_OK) != 0 && access("conf", F_OK) == 0; }

static void say_ready(void) { write(open("ready", O_WRONLY | O_CREAT | O_APPEND, 0644), "\n", 1); }

static void read_all(volatile char *memory) {
    for (size_t place = 0; place < SIZE; place += 4096) (void)memory[place];
}

static char *filled(int sharing) {
    return memset(mmap(NULL, SIZE, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0), 1, SIZE);
}

int main(int count, char **words) {
    if (strcmp(words[count - 1], "vfork") == 0) {
        filled(MAP_PRIVATE);
        say_ready();
        while (goes_on()) {
            if (vfork() == 0) {
                usleep(30000);
                _exit(0);
            }
            wait(NULL);
        }
        return 0;
    }
    if (strcmp(words[count - 1], "file") == 0) {
        int file = open("large", O_RDWR | O_CREAT, 0644);
        ftruncate(file, SIZE);
        read_all(mmap(NULL, SIZE, PROT_READ, MAP_SHARED, file, 0));
    } else {
        char *memory = filled(MAP_SHARED);
        for (int worker = 1; worker < 30 && fork() != 0; worker++) {}
        read_all(memory);
    }
    say_ready();
    while (goes_on()) usleep(100000);
    while (wait(NULL) > 0) {}
    return 0;
}
