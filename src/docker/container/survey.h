/* survey.h - what a guest says about its files and processes, as Docker says it. No I/O.
 *
 * The guest may be hostile: each returns NULL for text that is not of the form, or has too many
 * records, since each costs far more as JSON. */
#pragma once

#include "base/json.h"

#define SURVEY_MAX_PROCESSES 32768
#define SURVEY_MAX_CHANGES 500000

/* "MODE SIZE MTIME LINK", from archive-read. */
json_t *survey_parse_stat(Reader line, const char *path);
/* A row of five texts for each line. */
json_t *survey_parse_processes(Reader text);
/* "A|C|D PATH", each ended by a NUL. */
json_t *survey_parse_changes(Reader text);
/* One line of counters, as the part of Docker's statistics that they give. */
json_t *survey_parse_usage(Reader line, int64_t cpus);
