/* create.h - makes a sandbox from the options that `create` and `run` share. */
#pragma once

#include "cli/command.h"
#include "cli/kit.h"
#include "cli/network.h"

#define CREATE_NOT_GIVEN UINT64_MAX

typedef struct {
    const char *name, *image, *from, *kit, *kit_trust, *classification, *rules;
    uint64_t cpus, memory, disk;
    int64_t ttl_ms;
    const char *idle, *auto_checkpoint;
    bool no_project;
    bool fresh_boot, disk_only, encrypt;
    const char *const *variables, *const *variable_files, *const *ports, *const *volumes,
                                                                             *const *labels;
    const char *workspace;
    bool no_workspace, live;
    const char *const *copy, *const *exclude;
    NetworkOptions network;
    const char *const *networks, *const *aliases;

    /* NAME:DIGEST for each option that was typed, but for the name, kit and workspace. */
    const char *const *typed;

    /* Set by `run`, for the approvers: it will be removed, and this will be run in it. */
    bool temporary;
    const char *const *argv;
} CreateOptions;

/* As command_parse(), with the shared options after the command's `own`. */
MUST_USE bool create_parse(Invocation *call, CreateOptions *options, const Option *own,
                           size_t max_args, GError **error);

/* Everything that can be checked is checked before anything is made, and a failure or an interrupt
 * leaves nothing. Returns the daemon's description of the sandbox. *ret_kit is set if there is
 * a kit, even after a failure, and the caller frees it. */
json_t *create_sandbox(const CreateOptions *options, Kit **ret_kit, GError **error);
