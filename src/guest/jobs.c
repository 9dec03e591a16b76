#include "guest/jobs.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ttydefaults.h>
#include <sys/wait.h>

#include "guest/loop.h"
#include "guest/problem.h"
#include "guest/process.h"

#define MAX_JOBS 2048
/* Output stays in its pipe while this much waits for the port. */
#define MAX_UNSENT ((size_t)64 * 1024)
/* How long a command's children may keep its stream open after it has ended. */
#define LINGER_MS 1000
/* More than a terminal can hold. */
#define TERMINAL_CAPACITY ((size_t)128 * 1024)
#define AT_ONCE 0
/* The stream of a main process that nobody is attached to. Its output and its end wait. */
#define PARKED UINT32_MAX

typedef struct {
    uint32_t stream; /* WIRE_LOG_STREAM once nobody is attached */
    Process process;
    bool tty, tool;
    uint64_t kept; /* if it outlasts its client: higher for a newer one */

    ByteQueue input;
    size_t input_used; /* since we last gave credit */
    bool input_ended, mid_line;
    size_t credit;

    bool exited;
    WireEnd end;
    Deadline kill_at, linger_until;
    bool draining;
    size_t drain_left[2];
} Job;

static Job *jobs[MAX_JOBS];
static Job *main_job;
static uint64_t kept_so_far;
static size_t job_count, log_credit;

static Deadline earlier(Deadline a, Deadline b)
{
    return a < b ? a : b;
}

static bool is_attached(const Job *job)
{
    return job->stream != WIRE_LOG_STREAM;
}

/* Closing a terminal would hang up on the command, so that stays open. */
static void detach(Job *job)
{
    if (job == main_job) {
        job->stream = PARKED;
        byte_queue_clear(&job->input);
        return;
    }
    job->stream = WIRE_LOG_STREAM;
    job->draining = false;
    job->linger_until = DEADLINE_NEVER;
    byte_queue_clear(&job->input);
    if (!job->tty)
        fd_close(&job->process.input);
}

static bool watch(const Process *process)
{
    return (process->input < 0 || loop_watch(process->input, EPOLLOUT)) &&
           loop_watch(process->outputs[0], EPOLLIN) &&
           (process->outputs[1] < 0 || loop_watch(process->outputs[1], EPOLLIN));
}

static int add_job(uint32_t stream, const WireRequest *request)
{
    Job *job = job_count < MAX_JOBS ? calloc(1, sizeof *job) : NULL;
    if (!job) {
        problem("too many commands are running");
        return WIRE_STATUS_FAILED;
    }
    int status = process_start(request, &job->process);
    if (status == 0 && !watch(&job->process)) {
        process_signal(&job->process, SIGKILL);
        process_close(&job->process);
        status = WIRE_STATUS_FAILED;
    }
    if (status != 0) {
        free(job);
        return status;
    }

    job->stream = stream;
    job->tty = request->flags & WIRE_RUN_TTY;
    job->tool = request->flags & WIRE_RUN_TOOL;
    job->credit = WIRE_WINDOW;
    job->linger_until = DEADLINE_NEVER;
    job->kill_at = request->timeout_ms ? deadline_in((int64_t)request->timeout_ms) : DEADLINE_NEVER;
    if (request->flags & WIRE_RUN_DETACH)
        detach(job);
    if (request->flags & WIRE_RUN_KEPT)
        job->kept = ++kept_so_far;
    jobs[job_count++] = job;
    return 0;
}

static WireEnd start_main(uint32_t stream, WireRequest request)
{
    if (request.flags & WIRE_RUN_DETACH) {
        if (main_job)
            return (WireEnd){ .message = WIRE_MAIN_WAS_THERE };
        request.flags &= ~WIRE_RUN_DETACH;
        int status = add_job(PARKED, &request);
        main_job = status == 0 ? jobs[job_count - 1] : NULL;
        return (WireEnd){ .status = (uint8_t)status };
    }
    if (!main_job || main_job->stream != PARKED) {
        problem("there is no main process to attach to");
        return (WireEnd){ .status = WIRE_STATUS_FAILED };
    }
    main_job->stream = stream;
    main_job->credit = WIRE_WINDOW;
    main_job->input_used = 0;
    return (WireEnd){ 0 };
}

static Job *newest_kept(bool needs_terminal)
{
    Job *newest = NULL;
    for (size_t i = 0; i < job_count; i++) {
        Job *job = jobs[i];
        if (!job->exited && (job->tty || !needs_terminal) &&
            job->kept > (newest ? newest->kept : 0))
            newest = job;
    }
    return newest;
}

/* With DETACH, it only says whether it could. Whoever was attached before is let go. */
static WireEnd attach_kept(ByteQueue *out, uint32_t stream, const WireRequest *request)
{
    Job *job = newest_kept(request->flags & WIRE_RUN_TTY);
    if (!job)
        return (WireEnd){ .status =
                              newest_kept(false) ? WIRE_STATUS_CANNOT_RUN : WIRE_STATUS_NOT_FOUND };
    if (request->flags & WIRE_RUN_DETACH)
        return (WireEnd){ 0 };
    if (is_attached(job))
        wire_put_end(out, job->stream, &(WireEnd){ .status = 128 + SIGHUP, .signal = SIGHUP });
    job->stream = stream;
    job->credit = WIRE_WINDOW;
    job->input_used = 0;
    job->input_ended = false;
    if (request->flags & WIRE_RUN_TTY) {
        /* Only a change of size makes a program draw its screen again. */
        process_resize(&job->process, request->rows, request->columns + 1);
        process_resize(&job->process, request->rows, request->columns);
    }
    return (WireEnd){ 0 };
}

void jobs_start(ByteQueue *out, uint32_t stream, const WireRequest *request)
{
    bool attaches = (request->flags & WIRE_RUN_KEPT) && !request->argv[0];
    WireEnd end = request->flags & WIRE_RUN_MAIN ? start_main(stream, *request)
                  : attaches                     ? attach_kept(out, stream, request)
                             : (WireEnd){ .status = (uint8_t)add_job(stream, request) };
    if (end.status != 0)
        (void)snprintf(end.message, sizeof end.message, "%s", problem_text());
    if (end.status != 0 || (request->flags & WIRE_RUN_DETACH))
        wire_put_end(out, stream, &end);
}

static void accept_input(Job *job, Reader bytes)
{
    if (bytes.left == 0 || bytes.left > WIRE_WINDOW - job->input.size)
        return;
    byte_queue_add(&job->input, bytes.at, bytes.left);
    job->mid_line = bytes.at[bytes.left - 1] != '\n';
}

/* On a terminal the input ends with Control-D, after one more to hand over an unfinished line. */
static void end_input(Job *job)
{
    const uint8_t keys[] = { CEOF, CEOF };
    if (job->tty)
        byte_queue_add(&job->input, keys, job->mid_line ? 2 : 1);
    job->input_ended = true;
}

static void hang_up(ByteQueue *out, Job *job)
{
    if (!job->exited && job != main_job && !job->kept) {
        process_signal(&job->process, job->tool ? SIGKILL : SIGHUP);
        process_signal(&job->process, SIGCONT);
        process_close(&job->process);
    }
    wire_put_end(out, job->stream, &(WireEnd){ .status = 128 + SIGHUP, .signal = SIGHUP });
    detach(job);
}

static Job *find_job(uint32_t stream)
{
    for (size_t i = 0; i < job_count; i++)
        if (jobs[i]->stream == stream)
            return jobs[i];
    return NULL;
}

void jobs_accept(ByteQueue *out, const WireFrame *frame)
{
    uint32_t number = 0;
    bool has_number = wire_get_number(frame->payload, &number);
    if (frame->stream == WIRE_LOG_STREAM) {
        log_credit += frame->type == WIRE_CREDIT ? number : 0;
        return;
    }
    Job *job = find_job(frame->stream);
    if (!job)
        return;

    if (frame->type == WIRE_STDIN)
        accept_input(job, frame->payload);
    else if (frame->type == WIRE_STDIN_END)
        end_input(job);
    else if (frame->type == WIRE_HANG_UP)
        hang_up(out, job);
    else if (frame->type == WIRE_CREDIT && has_number)
        job->credit += number;
    else if (frame->type == WIRE_SIGNAL && has_number)
        process_signal(&job->process, (int)number);
    else if (frame->type == WIRE_RESIZE && has_number && job->tty)
        process_resize(&job->process, (uint16_t)(number >> 16), (uint16_t)number);
}

/* Input that the command will never read is dropped, so that the host's writer does not hang. */
static bool move_input(ByteQueue *out, Job *job)
{
    int *fd = &job->process.input;
    size_t used = job->input.size;
    if (used && *fd >= 0) {
        ssize_t size = loop_write(*fd, byte_queue_view(&job->input));
        if (size >= 0 || errno == EAGAIN)
            used = size > 0 ? (size_t)size : 0;
        else if (!job->tty)
            fd_close(fd);
    }
    byte_queue_drop(&job->input, used);
    job->input_used += used;

    if (job->input_used >= WIRE_CREDIT_STEP && !job->input_ended && is_attached(job)) {
        wire_put_number(out, WIRE_CREDIT, job->stream, (uint32_t)job->input_used);
        job->input_used = 0;
    }
    if (job->input_ended && job->input.size == 0 && !job->tty)
        fd_close(fd);
    return used > 0;
}

static bool move_output(ByteQueue *out, Job *job, size_t which)
{
    static uint8_t buffer[WIRE_MAX_PAYLOAD];
    int *fd = &job->process.outputs[which];
    size_t *credit = is_attached(job) ? &job->credit : &log_credit;
    size_t *drain_left = &job->drain_left[which];
    if (*fd < 0 || *credit == 0 || out->size >= MAX_UNSENT || (job->draining && *drain_left == 0))
        return false;

    ssize_t size = loop_read(*fd, buffer, *credit < sizeof buffer ? *credit : sizeof buffer);
    if (size < 0 && errno == EAGAIN)
        return false;
    if (size <= 0) {
        fd_close(fd);
        if (job->tool && which == 0 && is_attached(job))
            wire_put_frame(out, WIRE_STDOUT_END, job->stream, NULL, 0);
        return true;
    }
    *credit -= (size_t)size;
    *drain_left -= (size_t)size < *drain_left ? (size_t)size : *drain_left;
    wire_put_frame(out, which && is_attached(job) ? WIRE_STDERR : WIRE_STDOUT, job->stream, buffer,
                   (size_t)size);
    return true;
}

/* All that the command itself wrote is in its pipes by now, so their capacity bounds the wait. */
static void start_draining(Job *job)
{
    job->draining = true;
    job->linger_until = DEADLINE_NEVER;
    for (size_t i = 0; i < 2; i++) {
        int capacity = fcntl(job->process.outputs[i], F_GETPIPE_SZ);
        job->drain_left[i] = capacity > 0 ? (size_t)capacity : TERMINAL_CAPACITY;
    }
}

static bool is_delivered(const Job *job, size_t which)
{
    int fd = job->process.outputs[which];
    return fd < 0 || (job->draining && (job->drain_left[which] == 0 || !loop_can_read(fd)));
}

static Deadline advance(ByteQueue *out, Job *job)
{
    if (job->stream == PARKED)
        return DEADLINE_NEVER;
    if (job->kill_at != DEADLINE_NEVER && deadline_left(job->kill_at) == 0) {
        process_signal(&job->process, SIGKILL);
        job->kill_at = DEADLINE_NEVER;
    }
    if (job->linger_until != DEADLINE_NEVER && deadline_left(job->linger_until) == 0)
        start_draining(job);

    bool moved = move_input(out, job);
    moved |= move_output(out, job, 0);
    moved |= move_output(out, job, 1);

    if (job->exited && is_attached(job) && is_delivered(job, 0) && is_delivered(job, 1)) {
        wire_put_end(out, job->stream, &job->end);
        detach(job);
        moved = true;
    }
    return moved ? AT_ONCE : earlier(job->kill_at, job->linger_until);
}

static void remove_finished(void)
{
    for (size_t i = job_count; i-- > 0;) {
        Job *job = jobs[i];
        if (!job->exited || is_attached(job) || !is_delivered(job, 0) || !is_delivered(job, 1))
            continue;
        process_close(&job->process);
        free(job);
        jobs[i] = jobs[--job_count];
    }
}

Deadline jobs_advance(ByteQueue *out)
{
    /* The job after the last one served goes first, so that none starves behind a busy one. */
    static size_t next_first;
    size_t first = next_first;
    Deadline next = DEADLINE_NEVER;
    for (size_t i = 0; i < job_count; i++) {
        size_t index = (first + i) % job_count, before = out->size;
        next = earlier(next, advance(out, jobs[index]));
        if (out->size != before)
            next_first = index + 1;
    }
    remove_finished();
    return next;
}

void jobs_note_exit(pid_t pid, int wait_status)
{
    for (size_t i = 0; i < job_count; i++) {
        Job *job = jobs[i];
        if (job->process.pid != pid || job->exited)
            continue;
        job->exited = true;
        job->kill_at = DEADLINE_NEVER; /* its process ID may be used again */
        job->end.signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
        job->end.status = job->end.signal ? 128 + job->end.signal : WEXITSTATUS(wait_status);
        if (is_attached(job))
            job->linger_until = deadline_in(job == main_job ? AT_ONCE : LINGER_MS);
    }
}

void jobs_cut(void)
{
    for (size_t i = 0; i < job_count; i++) {
        Job *job = jobs[i];
        if (job->tool && !job->exited)
            process_signal(&job->process, SIGKILL);
        if (job->tool)
            process_close(&job->process);
        detach(job);
    }
}

void jobs_reset_log(void)
{
    log_credit = WIRE_WINDOW;
}

void jobs_hang_up_terminals(void)
{
    for (size_t i = 0; i < job_count; i++)
        if (jobs[i]->tty && !jobs[i]->exited)
            process_signal(&jobs[i]->process, SIGHUP);
}
