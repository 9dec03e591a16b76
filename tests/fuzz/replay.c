/* replay.c - runs a fuzz target over a folder of inputs, without libFuzzer. */
#include <stdint.h>
#include <stdio.h>

#include "base/file.h"

#define MAX_INPUT_SIZE (16 << 20)

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);

static bool replay(const char *path)
{
    size_t size = 0;
    g_autofree char *content = file_read(path, MAX_INPUT_SIZE, &size, NULL);
    if (!content)
        return false;
    /* An exact-size copy lets ASan catch a one-byte overread. */
    g_autofree uint8_t *bytes = g_memdup2(content, MAX(size, 1));
    LLVMFuzzerTestOneInput(bytes, size);
    return true;
}

int main(int argc, char **argv)
{
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&argc, &argv);
    g_auto(GStrv) names = argc == 2 ? folder_list(argv[1]) : NULL;
    if (!names || !names[0]) {
        fprintf(stderr, "%s needs a folder with at least one input\n", argv[0]);
        return 1;
    }
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(argv[1], *name, NULL);
        fprintf(stderr, "%s\n", path);
        if (!replay(path))
            return 1;
    }
    return 0;
}
