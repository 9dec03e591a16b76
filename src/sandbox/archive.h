/* archive.h - a named snapshot as one stream of bytes, for export and import. */
#pragma once

#include "sandbox/engine.h"

typedef struct SnapshotExport SnapshotExport;

typedef bool ArchiveWrite(void *context, const void *bytes, size_t size, GError **error);
/* At least one byte, 0 at the end, or -1. */
typedef ssize_t ArchiveRead(void *context, void *bytes, size_t capacity, GError **error);

/* Checks the snapshot, so that a refusal comes before the first byte. */
SnapshotExport *snapshot_export_new(Engine *engine, const char *name, GError **error);
void snapshot_export_free(SnapshotExport *export);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SnapshotExport, snapshot_export_free)

uint64_t snapshot_export_size(const SnapshotExport *export);
MUST_USE bool snapshot_export_write(SnapshotExport *export, ArchiveWrite *write, void *context,
                                    GError **error);

/* The stream is hostile. Returns the new snapshot's description. */
json_t *snapshot_import(Engine *engine, const char *name, ArchiveRead *read, void *context,
                        GError **error);
