/* commands.h - every command, for the table in main.c. */
#pragma once

#include "cli/command.h"

extern const Command run_command, create_command, explore_command;
extern const Command attach_command, sync_command, trust_command;
extern const Command ls_command, inspect_command, console_command, rm_command, ttl_command;
extern const Command stop_command, start_command, suspend_command, resume_command;
extern const Command checkpoint_command, checkpoints_command, rewind_command, fork_command;
extern const Command snapshot_command, image_command, system_command;
extern const Command policy_command, licence_command, token_command;
extern const Command bundle_command, daemon_command, doctor_command;
extern const Command exec_command, logs_command, cp_command, diff_command, apply_command;
extern const Command secret_command, egress_command, port_command, detonate_command;
extern const Command kit_command, mcp_command, approval_command, audit_command, evidence_command,
    key_command;
extern const Command rules_command;
extern const Command volume_command, pull_inside_command, run_inside_command;
