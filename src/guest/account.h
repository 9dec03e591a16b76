/* account.h - users and groups, from /etc/passwd and /etc/group. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#define ACCOUNT_DEFAULT_NAME "agent"
#define ACCOUNT_DEFAULT_ID 1000
#define ACCOUNT_MAX_GROUPS 64

typedef struct {
    uid_t uid;
    gid_t gid, groups[ACCOUNT_MAX_GROUPS];
    size_t group_count;
    char name[LOGIN_NAME_MAX], home[256], shell[256];
} Account;

/* USER[:GROUP], each a name or a number; "" is the default user. A number needs no entry. */
bool account_find(const char *wanted, Account *ret);
/* Takes on its user and groups for good. */
bool account_become(const Account *account);
/* Gives the default user, and the files in their home, another ID. */
bool account_renumber_default(uid_t uid);
