/* census.h - the built-in tool that lists every file, so that two lists show what changed. */
#pragma once

/* Writes "KIND SIZE STAMP PATH" and a NUL for each. KIND is d, f, l or ?; STAMP is a word that
 * changes whenever the file does. */
int tool_files_census(int argc, char **argv);
