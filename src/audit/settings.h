/* settings.h - how long entries are kept and where they are sent: a policy's `audit`, or the whole
 * of audit.yaml. docs/audit.md describes each key. */
#pragma once

#include "base/yaml.h"

/* In the state folder. It counts only where there is no policy. */
#define AUDIT_SETTINGS_FILE "audit.yaml"
#define AUDIT_MAX_SINKS 8

/* For a row { "audit", SHAPE_RECORD, audit_settings_fields, .check = audit_settings_check }. */
extern const YamlShape audit_settings_fields[];
bool audit_settings_check(const json_t *settings, GError **error);

/* An empty object if there is no such file. */
json_t *audit_settings_load(const char *path, GError **error);

/* Each takes settings that were checked, or NULL for the defaults. */
uint64_t audit_settings_segment_size(const json_t *settings);
/* 0 for ever. */
int64_t audit_settings_retention_ms(const json_t *settings);
int64_t audit_settings_checkpoint_ms(const json_t *settings);
