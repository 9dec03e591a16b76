/* format.h - what a rule file may say, so that each mistake is reported with its line. */
#pragma once

#include "rules/set.h"

#define RULES_MAX_AT_LEAST 1000000

/* The checked document. Fails as rule_set_parse() does. */
json_t *rule_file_read(const char *source, const char *text, GError **error);
