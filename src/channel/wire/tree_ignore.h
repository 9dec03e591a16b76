/* tree_ignore.h - gitignore(5) rules, for both sides: an image need not have git. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define TREE_IGNORE_MAX_SIZE ((size_t)1 << 20)

/* One file of rules, on top of weaker ones. NULL is a valid set with no rules. */
typedef struct TreeIgnore TreeIgnore;

/* The rules are those of the folder whose path is `folder_length` bytes long. For rules from above
 * the tree, that is 0 and `above` is the way down to it, such as "src/app/"; otherwise "". Aborts
 * if memory runs out. */
TreeIgnore *tree_ignore_push(TreeIgnore *weaker, const char *text, size_t folder_length,
                             const char *above);
/* Adds the .gitignore in `folder`, if it is a file of at most TREE_IGNORE_MAX_SIZE. */
TreeIgnore *tree_ignore_push_folder(TreeIgnore *weaker, int folder, size_t folder_length);
/* Adds the rules in an "ignore" note: `above`, a NUL, and the text. */
TreeIgnore *tree_ignore_push_note(TreeIgnore *weaker, const char *note, size_t size);
/* Frees what was pushed on top of `keep`. */
void tree_ignore_pop(TreeIgnore *rules, const TreeIgnore *keep);

/* Judges the last part of `path` alone: what lies in an ignored folder is the caller's to know. */
bool tree_ignore_matches(const TreeIgnore *rules, const char *path, bool is_folder);
