/* tool.h - a row of the table of native tools, and the functions that rows name. */
#pragma once

#include "mcp/message.h"
#include "mcp/native/native.h"

/* Of each stream of a command, and of a file that is read. */
#define NATIVE_MAX_OUTPUT ((size_t)256 << 10)

typedef struct {
    const char *name;
    const char *type; /* JSON Schema's; an array or object is one of strings */
    const char *description;
    bool required;
} Parameter;

typedef enum {
    ONLY_READS,
    ONLY_ADDS,
    MAY_DESTROY,
} Effect;

typedef struct NativeTool NativeTool;

typedef struct {
    const NativeTool *tool;
    NativeContext context;
    const json_t *arguments;
    const char *subject; /* the first parameter's value, which is most often a sandbox */
} NativeCall;

typedef json_t *NativeRun(const NativeCall *call, GError **error);

struct NativeTool {
    const char *name, *description;
    Effect effect;
    const Parameter *parameters; /* ends with a zeroed row */
    NativeRun *run;
    /* For native_request(): a method and a path, in which %s is the subject. For native_script():
     * a script, whose arguments are the parameters after the subject. */
    const char *how, *path;
};

extern const NativeTool native_tools[];

NativeRun native_request, native_create, native_logs, native_audit;
NativeRun native_exec, native_exec_detached, native_script, native_read_file, native_changes;
