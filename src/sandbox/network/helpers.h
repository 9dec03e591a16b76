/* helpers.h - one running kosa8-net and kosa8-broker, and the line to that broker.
 *
 * Only one thread may use them at a time. If the broker fails to take a message, both are ended,
 * so that the guest is never left with a policy or a secret that was taken back. */
#pragma once

#include "base/secret.h"
#include "sandbox/network/journal.h"
#include "sandbox/rules/desk.h"

#define HELPERS_ANSWER_MS 10000

typedef struct NetworkHelpers NetworkHelpers;

NetworkHelpers *network_helpers_start(int *ret_frames_fd, GError **error);
/* Collects the broker's last reports, and ends both. */
void network_helpers_free(NetworkHelpers *helpers);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NetworkHelpers, network_helpers_free)

/* From now on, the broker's reports go to `journal`, which must outlive the helpers. */
MUST_USE bool network_helpers_listen(NetworkHelpers *helpers, NetworkJournal *journal,
                                     GError **error);
/* From now on, `desk` answers the broker's questions about calls. It must outlive the helpers. */
void network_helpers_serve(NetworkHelpers *helpers, Desk *desk);
bool network_helpers_alive(NetworkHelpers *helpers);
int network_helpers_lan(const NetworkHelpers *helpers);
pid_t network_helpers_guard(const NetworkHelpers *helpers);

void network_helpers_send_settings(NetworkHelpers *helpers, const json_t *settings);
void network_helpers_send_secret(NetworkHelpers *helpers, const char *name, Secret *value);
void network_helpers_forget_secrets(NetworkHelpers *helpers);
void network_helpers_send_door(NetworkHelpers *helpers, int door);
void network_helpers_capture(NetworkHelpers *helpers, int fd, uint32_t limit);
/* Waits until all that was sent is in force and all reports are in. False if the helpers are gone.
 */
bool network_helpers_sync(NetworkHelpers *helpers);
