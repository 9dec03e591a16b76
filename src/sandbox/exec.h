/* exec.h - runs a command in a sandbox for a client that speaks kosa8-stream/1. */
#pragma once

#include "sandbox/sandbox.h"

typedef struct Exec Exec;

/* {argv, env?, user?, workdir?, tty?, rows?, columns?, stdin?, detach?, timeout_ms?, log?, keep?}
 */
Exec *exec_start(Sandbox *sandbox, const json_t *given, GError **error);
/* Joins the last command that was started with "keep": {tty?, rows?, columns?} */
Exec *exec_attach(Sandbox *sandbox, const json_t *args, GError **error);
/* One of the guest's built-in tools, as root by default, with its input open: {args?, user?} */
Exec *exec_start_tool(Sandbox *sandbox, const char *tool, const json_t *args, GError **error);
/* Hangs up on the command if it still runs. */
void exec_free(Exec *exec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Exec, exec_free)

/* Serves the client's socket, after the 101, until the command ends or the client goes. Borrows
 * the socket. The result is never NULL, and holds nothing that the
 * guest wrote: {status, signal?, timed_out?, detached?, hung_up?, error? (a code)} */
json_t *exec_relay(Exec *exec, int client);
