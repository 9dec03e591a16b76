/* interface.h - the guest's network: fixed addresses, and nothing sent unless asked. */
#pragma once

#include <stdbool.h>

bool interface_configure(void);
/* Aborts every TCP connection to the outside, whose other end a snapshot does not hold. */
bool interface_reset_connections(void);
