/* dockerfile.h - the lines and words of a Dockerfile. No I/O. */
#pragma once

#include "base/json.h"

#define DOCKERFILE_MAX_SIZE ((size_t)1 << 20)
#define DOCKERFILE_MAX_INSTRUCTIONS 4096
#define DOCKERFILE_MAX_WORD_SIZE ((size_t)1 << 20)

typedef struct {
    unsigned line;
    char escape;
    char *keyword; /* in capitals */
    char *text;    /* all of it, on one line */
    json_t *flags; /* each --NAME[=VALUE] after the keyword, by name; not expanded */
    char *rest;    /* what follows those */
    json_t *list;  /* that, if it is a JSON list of strings; or NULL */
} Instruction;

/* Of Instruction. `text` is UTF-8 with LF endings. */
GPtrArray *dockerfile_parse(const char *text, GError **error);
bool instruction_is(const Instruction *instruction, const char *keyword);
/* Refuses by name any flag but these, which stand between spaces. */
MUST_USE bool instruction_check_flags(const Instruction *instruction, const char *known,
                                      GError **error);

/* Removes quotes and replaces $NAME, ${NAME} and ${NAME:-TEXT} and its kin, giving one word. */
char *words_expand(const char *text, char escape, const json_t *variables, GError **error);
/* Splits at spaces outside quotes, and leaves each word as it was written. */
char **words_split(const char *text, char escape);
/* The instruction's list or words, each expanded. */
char **instruction_words(const Instruction *instruction, const json_t *variables, GError **error);
