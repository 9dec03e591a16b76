#include "channel/wire/tree_ignore.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "channel/wire/tree.h"

typedef struct {
    char *glob;
    bool negated, folders_only, anchored, literal;
} Rule;

struct TreeIgnore {
    TreeIgnore *weaker;
    char *text, *above;
    size_t folder_length, count;
    Rule rules[];
};

static bool parse_rule(char *line, Rule *ret)
{
    size_t length = strlen(line);
    if (length && line[length - 1] == '\r')
        length--;
    while (length && line[length - 1] == ' ' && !(length > 1 && line[length - 2] == '\\'))
        length--;
    Rule rule = { .negated = line[0] == '!', .folders_only = length && line[length - 1] == '/' };
    line[length - rule.folders_only] = '\0';
    if (line[0] == '#')
        return false;
    rule.glob = line + rule.negated;
    rule.anchored = strchr(rule.glob, '/') != NULL;
    rule.glob += rule.glob[0] == '/';
    rule.literal = !strpbrk(rule.glob, "*?[\\");
    *ret = rule;
    return rule.glob[0] != '\0';
}

TreeIgnore *tree_ignore_push(TreeIgnore *weaker, const char *text, size_t folder_length,
                             const char *above)
{
    size_t lines = 1;
    for (const char *at = text; *at; at++)
        lines += *at == '\n';
    TreeIgnore *set = malloc(sizeof *set + lines * sizeof(Rule));
    if (!set)
        abort();
    bool has_bom = strncmp(text, "\xef\xbb\xbf", 3) == 0;
    *set = (TreeIgnore){ weaker, strdup(has_bom ? text + 3 : text), strdup(above), folder_length };
    if (!set->text || !set->above)
        abort();
    for (char *rest = set->text, *line; (line = strsep(&rest, "\n"));)
        set->count += parse_rule(line, &set->rules[set->count]);
    return set;
}

TreeIgnore *tree_ignore_push_folder(TreeIgnore *weaker, int folder, size_t folder_length)
{
    auto_fd fd = openat(folder, ".gitignore", O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode) ||
        (size_t)info.st_size > TREE_IGNORE_MAX_SIZE)
        return weaker;
    char *text = calloc((size_t)info.st_size + 1, 1);
    if (!text)
        abort();
    TreeIgnore *rules = fd_read_all(fd, text, (size_t)info.st_size, DEADLINE_NEVER)
                            ? tree_ignore_push(weaker, text, folder_length, "")
                            : weaker;
    free(text);
    return rules;
}

TreeIgnore *tree_ignore_push_note(TreeIgnore *weaker, const char *note, size_t size)
{
    size_t above = strlen(note);
    return above < size ? tree_ignore_push(weaker, note + above + 1, 0, note) : weaker;
}

void tree_ignore_pop(TreeIgnore *rules, const TreeIgnore *keep)
{
    while (rules != keep) {
        TreeIgnore *weaker = rules->weaker;
        free(rules->text);
        free(rules->above);
        free(rules);
        rules = weaker;
    }
}

static const char *after_part(const char *text)
{
    const char *end = strchrnul(text, '/');
    return end + (*end == '/');
}

static bool part_matches(const char *glob, const char *path)
{
    char pattern[4 * NAME_MAX], name[NAME_MAX + 1];
    return reader_to_string(reader_of(glob, strcspn(glob, "/")), pattern, sizeof pattern) &&
           reader_to_string(reader_of(path, strcspn(path, "/")), name, sizeof name) &&
           fnmatch(pattern, name, 0) == 0;
}

/* Only the latest "**" is ever retried, so no pattern takes exponential time. */
static bool path_matches(const char *glob, const char *path)
{
    const char *retry_glob = NULL, *retry_path = NULL;
    while (*path) {
        if (strcmp(glob, "**") == 0)
            return true;
        if (strncmp(glob, "**/", 3) == 0) {
            retry_glob = glob += 3;
            retry_path = path;
        } else if (*glob && part_matches(glob, path)) {
            glob = after_part(glob);
            path = after_part(path);
        } else if (retry_glob) {
            glob = retry_glob;
            path = retry_path = after_part(retry_path);
        } else {
            return false;
        }
    }
    return !*glob;
}

static bool rule_matches(const TreeIgnore *set, const Rule *rule, const char *path,
                         const char *name)
{
    if (!rule->anchored)
        return (rule->literal ? strcmp(rule->glob, name) : fnmatch(rule->glob, name, 0)) == 0;
    char whole[2 * TREE_MAX_PATH];
    const char *relative = set->folder_length ? path + set->folder_length + 1 : path;
    if (set->above[0]) {
        snprintf(whole, sizeof whole, "%s%s", set->above, path);
        relative = whole;
    }
    return rule->literal ? strcmp(rule->glob, relative) == 0 : path_matches(rule->glob, relative);
}

bool tree_ignore_matches(const TreeIgnore *rules, const char *path, bool is_folder)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    for (const TreeIgnore *set = rules; set; set = set->weaker)
        for (size_t i = set->count; i-- > 0;) {
            const Rule *rule = &set->rules[i];
            if ((is_folder || !rule->folders_only) && rule_matches(set, rule, path, name))
                return !rule->negated;
        }
    return false;
}
