#include "guest/account.h"

#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/problem.h"
#include "guest/system.h"

#define PASSWD "/etc/passwd"
#define GROUP "/etc/group"
#define WALK_FDS 32

/* Takes the text before the next `separator`, or else all that is left. */
static Reader next_field(Reader *r, uint8_t separator)
{
    Reader field = *r;
    if (!reader_until(r, separator, &field))
        *r = (Reader){ 0 };
    return field;
}

static bool parse_id(Reader digits, uint32_t *ret)
{
    uint64_t value = 0;
    uint8_t digit;
    if (digits.left == 0)
        return false;
    while (reader_u8(&digits, &digit)) {
        value = value * 10 + (uint8_t)(digit - '0');
        if (digit < '0' || digit > '9' || value >= UINT32_MAX)
            return false;
    }
    *ret = (uint32_t)value;
    return true;
}

static bool same(Reader a, Reader b)
{
    return a.left && a.left == b.left && memcmp(a.at, b.at, a.left) == 0;
}

/* The fields that a line of either file starts with. */
typedef struct {
    Reader name, id_text, rest;
    uint32_t id;
} Entry;

static bool next_entry(Reader *file, Entry *ret)
{
    while (file->left) {
        ret->rest = next_field(file, '\n');
        ret->name = next_field(&ret->rest, ':');
        next_field(&ret->rest, ':');
        ret->id_text = next_field(&ret->rest, ':');
        if (parse_id(ret->id_text, &ret->id))
            return true;
    }
    return false;
}

static bool find_entry(Reader file, Reader wanted, Entry *ret)
{
    uint32_t id = 0;
    bool numeric = parse_id(wanted, &id);
    while (next_entry(&file, ret))
        if (numeric ? ret->id == id : same(ret->name, wanted))
            return true;
    return false;
}

static bool find_user(Reader passwd, Reader wanted, Account *ret)
{
    Reader name =
        wanted.left ? wanted : reader_of(ACCOUNT_DEFAULT_NAME, strlen(ACCOUNT_DEFAULT_NAME));
    Entry entry;
    if (find_entry(passwd, name, &entry)) {
        ret->uid = entry.id;
        bool valid = parse_id(next_field(&entry.rest, ':'), &ret->gid);
        next_field(&entry.rest, ':');
        return valid && reader_to_string(entry.name, ret->name, sizeof ret->name) &&
               reader_to_string(next_field(&entry.rest, ':'), ret->home, sizeof ret->home) &&
               reader_to_string(entry.rest, ret->shell, sizeof ret->shell);
    }

    ret->uid = wanted.left ? 0 : ACCOUNT_DEFAULT_ID;
    if (wanted.left && !reader_equals(wanted, "root") && !parse_id(wanted, &ret->uid))
        return false;
    ret->gid = ret->uid;
    return reader_to_string(name, ret->name, sizeof ret->name);
}

static void add_memberships(Reader groups, Account *account)
{
    Entry entry;
    while (next_entry(&groups, &entry))
        while (entry.rest.left && account->group_count < ACCOUNT_MAX_GROUPS)
            if (reader_equals(next_field(&entry.rest, ','), account->name))
                account->groups[account->group_count++] = entry.id;
}

static bool find_account(Reader passwd, Reader groups, const char *wanted, Account *ret)
{
    Reader group = reader_of(wanted, strlen(wanted));
    Reader user = next_field(&group, ':');
    *ret = (Account){ .home = "/", .shell = "/bin/sh" };
    if (!find_user(passwd, user, ret))
        return problem("the sandbox has no user '%.*s'", (int)user.left, user.at);

    Entry entry;
    if (group.left == 0)
        add_memberships(groups, ret);
    else if (find_entry(groups, group, &entry))
        ret->gid = entry.id;
    else if (!parse_id(group, &ret->gid))
        return problem("the sandbox has no group '%.*s'", (int)group.left, group.at);
    return true;
}

bool account_find(const char *wanted, Account *ret)
{
    /* A sandbox that has lost these files can still be entered, and repaired. */
    ByteQueue passwd = { 0 }, groups = { 0 };
    system_read(PASSWD, &passwd);
    system_read(GROUP, &groups);
    bool found = find_account(byte_queue_view(&passwd), byte_queue_view(&groups), wanted, ret);
    byte_queue_clear(&passwd);
    byte_queue_clear(&groups);
    return found;
}

bool account_become(const Account *account)
{
    return (setgroups(account->group_count, account->groups) == 0 && setgid(account->gid) == 0 &&
            setuid(account->uid) == 0) ||
           problem_errno("becoming user %u", account->uid);
}

static uid_t old_owner, new_owner;

static int change_owner(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return kind != FTW_NS && status->st_uid == old_owner ? lchown(path, new_owner, (gid_t)-1) : 0;
}

static bool replace_default_id(Reader passwd, uid_t uid)
{
    Entry entry;
    if (!find_entry(passwd, reader_of(ACCOUNT_DEFAULT_NAME, strlen(ACCOUNT_DEFAULT_NAME)), &entry))
        return problem("the image has no user '%s'", ACCOUNT_DEFAULT_NAME);
    size_t before = (size_t)(entry.id_text.at - passwd.at), after = before + entry.id_text.left;
    ByteQueue text = { 0 };
    byte_queue_add(&text, passwd.at, before);
    system_print(&text, "%u", uid);
    byte_queue_add(&text, passwd.at + after, passwd.left - after);

    auto_fd fd = open(PASSWD, O_WRONLY | O_CLOEXEC);
    bool ok = system_rewrite(fd, byte_queue_view(&text));
    byte_queue_clear(&text);
    return ok;
}

bool account_renumber_default(uid_t uid)
{
    Account account;
    /* An OCI image has no such user. */
    if (!account_find(ACCOUNT_DEFAULT_NAME, &account) || account.uid == uid)
        return true;

    old_owner = account.uid;
    new_owner = uid;
    if (nftw(account.home, change_owner, WALK_FDS, FTW_PHYS) < 0)
        return problem_errno("handing over %s", account.home);
    ByteQueue passwd = { 0 };
    bool ok = system_read(PASSWD, &passwd) && replace_default_id(byte_queue_view(&passwd), uid);
    byte_queue_clear(&passwd);
    return ok;
}
