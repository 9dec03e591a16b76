/* terminal.h - the user's terminal, while a command in a sandbox has it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint16_t rows, columns;
} TerminalSize;

/* Zeroes if no standard stream is a terminal. */
TerminalSize terminal_size(void);
/* $TERM if every guest knows it, or NULL. */
const char *terminal_type(void);
/* Whether reading standard input would stop us, as a background job. */
bool terminal_is_in_background(void);

/* Does nothing unless standard input is a terminal. Any exit or fatal signal undoes it. */
bool terminal_make_raw(void);
void terminal_restore(void);
/* Undoes what a full-screen program that was cut off may have switched on. */
void terminal_reset_modes(void);
