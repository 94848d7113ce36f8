/* confined WAY [PROGRAM...]: runs a program under a seccomp filter for perf_event_open. WAY is
 * "refuse", as in Docker, "kill", as under systemd, or "allow" for no filter. With no program it prints
 * the sampling method that is due. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **arguments) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, strcmp(arguments[1], "kill") ? SECCOMP_RET_ERRNO | EPERM : SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {4, steps};
    if (strcmp(arguments[1], "allow") != 0 &&
        (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)))
        return 99;
    if (count > 2) return execvp(arguments[2], arguments + 2);
    struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE, .size = sizeof clock, .exclude_kernel = 1};
    int is_allowed = prctl(PR_GET_SECCOMP) == 0 && syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0) >= 0;
    printf(is_allowed ? "perf_events" : "timers");
    return 0;
}
