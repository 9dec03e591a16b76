/* folder.h - the three files of a log: making them as one, and opening them. */
#pragma once

#include "audit/tip.h"

#define AUDIT_LOG_FILE "audit.jsonl"

typedef struct {
    int log, tip, key;
} AuditFiles;

#define AUDIT_FILES_CLOSED                                                                         \
    {                                                                                              \
        -1, -1, -1                                                                                 \
    }

void audit_files_close(AuditFiles *files);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AuditFiles, audit_files_close)

/* `mode` is O_RDONLY or O_RDWR. A missing file is "audit.damaged". */
MUST_USE bool audit_files_open(const char *folder, int mode, AuditFiles *files, GError **error);
/* Any one of its files, for reading; `role` names it in errors. -1 on failure. */
int audit_folder_open(const char *folder, const char *role, const char *name, GError **error);
/* False only if the file is certainly absent. */
bool audit_folder_has(const char *folder, const char *name);

/* Whether no log was ever completed here. */
bool audit_folder_is_unused(const char *folder);
/* After a crash the folder holds a whole log, or is still unused. */
MUST_USE bool audit_folder_create(const char *folder, GError **error);

/* Adds what to do about it to an "audit.damaged" error. Returns false. */
bool audit_folder_advise(const char *folder, GError **error);
