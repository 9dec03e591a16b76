/* repository.h - facts about one of the host's git repositories. */
#pragma once

#include "cli/workspace/git.h"

typedef struct {
    char *origin; /* the file that sets it, absolute; NULL if there is none */
    char *key, *value;
} GitSetting;

typedef struct {
    char *top, *git_folder, *common_folder; /* absolute */
    char *object_format;
    GArray *settings; /* of GitSetting, weakest first */
} Repository;

/* The repository whose working tree holds `folder`; *ret is NULL if there is none. */
MUST_USE bool repository_find(const char *folder, Repository **ret, GError **error);
void repository_free(Repository *repository);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Repository, repository_free)

/* `key` is in lower case. NULL if it is not set. */
const char *repository_setting(const Repository *repository, const char *key);
/* A setting's path as an absolute one, with "~/" expanded. The caller frees it. */
char *setting_path(const char *value, const char *relative_to);
/* The user's own ignore rules and the repository's info/exclude. The caller frees it. */
char *repository_ignore_rules(const Repository *repository);

/* Adds "^COMMIT" to `range` for each line of `commits` that the repository has. */
MUST_USE bool repository_exclude_commits(const Repository *repository, const GString *commits,
                                         GString *range, GError **error);

/* Makes an empty git folder that suits the repository's objects, with `settings` in its config. */
MUST_USE bool repository_make_twin(const Repository *repository, const char *folder,
                                   const char *settings, GError **error);
/* Writes a file beneath `folder`, making its parents. It need not survive a crash. */
MUST_USE bool twin_write(const char *folder, const char *name, const char *text, GError **error);
/* Copies a file with its time. One that is missing stays so. */
MUST_USE bool twin_copy(const char *from_folder, const char *folder, const char *name,
                        GError **error);
