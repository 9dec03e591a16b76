/* sensitive.h - which paths the host's own tools would run or obey. */
#pragma once

#include "cli/workspace/beneath.h"
#include "cli/workspace/repository.h"

typedef struct Sensitive Sensitive;

/* Starts from well-known names. Borrows `root`. */
Sensitive *sensitive_new(const Root *root);
void sensitive_free(Sensitive *sensitive);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sensitive, sensitive_free)

/* Adds what the repository's settings point at, and where its hooks lead. */
void sensitive_add_repository(Sensitive *sensitive, const Repository *repository);
/* Adds where the host's sensitive links lead. Call it after the repositories. */
void sensitive_add_host_links(Sensitive *sensitive, const Baseline *baseline);
/* Adds where a link at `path` would lead, if `path` is sensitive. Returns whether that was news. */
bool sensitive_add_link(Sensitive *sensitive, const char *path, const char *target);
/* A file named HEAD makes a bare repository of the folder that it is in. */
void sensitive_add_file(Sensitive *sensitive, const char *path);
/* The person's --allow-sensitive. */
void sensitive_allow(Sensitive *sensitive, const char *path);

/* What `path` is, such as "git's hooks or settings", or NULL. */
const char *sensitive_reason(const Sensitive *sensitive, const char *path, bool is_link);
/* The same for one folded name, by the well-known names alone. */
const char *sensitive_name_reason(const char *name);
/* Whether it was named: itself, or by a folder that is sensitive too. */
bool sensitive_is_allowed(const Sensitive *sensitive, const char *path);

/* One spelling for all that some file system takes for the same path. The caller frees it. */
char *path_fold(const char *path);
