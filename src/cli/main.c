/* main.c - kosa8, the command line: the one table of its commands. */
#include <stdio.h>

#include "base/paths.h"
#include "cli/commands.h"
#include "cli/dispatch.h"
#include "cli/networks.h"

static const Command *const sandbox_commands[] = {
    &create_command,      &exec_command,       &attach_command,
    &ls_command,          &inspect_command,    &logs_command,
    &cp_command,          &diff_command,       &apply_command,
    &sync_command,        &checkpoint_command, &checkpoints_command,
    &rewind_command,      &fork_command,       &explore_command,
    &egress_command,      &secret_command,     &port_command,
    &ttl_command,         &stop_command,       &start_command,
    &suspend_command,     &resume_command,     &rm_command,
    &pull_inside_command, &run_inside_command, NULL,
};

static const Command sandbox_command = {
    .name = "sandbox",
    .summary = "Make, use and remove sandboxes",
    .subcommands = sandbox_commands,
};

static const Command *const commands[] = {
    &run_command,    &sandbox_command,  &snapshot_command, &image_command,
    &volume_command, &kit_command,      &detonate_command, &rules_command,
    &mcp_command,    &network_command,  &audit_command,    &evidence_command,
    &key_command,    &approval_command, &policy_command,   &licence_command,
    &token_command,  &trust_command,    &console_command,  &system_command,
    &daemon_command, &bundle_command,   &doctor_command,   NULL,
};

static const Command root = {
    .name = "kosa8",
    .summary = "Run AI agents in sealed microVMs",
    .subcommands = commands,
};

int main(int argc, char **argv)
{
    const char *const *words = (const char *const *)argv + (argc > 0);
    if (argc == 2 && (g_str_equal(words[0], "--version") || g_str_equal(words[0], "version")))
        return puts("kosa8 " KOSA8_VERSION) < 0;
    paths_prefer_bundled();
    return dispatch_command(&root, &sandbox_command, words);
}
