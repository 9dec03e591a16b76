#include "guest/files/tools.h"

#include <stdio.h>

int files_tool_main(int argc, char **argv)
{
    fprintf(stderr, "there is no built-in tool named %s\n", argv[0]);
    return 127;
}
