/* tools.h - programs built into guestd, which run in a fork of it so that images need no shell. */
#pragma once

/* argv[0] names the tool. Returns its exit status. */
int tools_run(int argc, char **argv);
