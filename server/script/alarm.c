/* A POSIX timer whose signal interrupts a running script. */
#include "server/script/alarm.h"

#include <unistd.h>

static void on_signal(int number, siginfo_t *cause, void *context) {
    (void)number, (void)context;
    if (cause->si_code != SI_TIMER) return;
    script_alarm *alarm = cause->si_value.sival_ptr;
    alarm->is_set = false;
    alarm->ring(alarm);
}

static bool create_timer(script_alarm *alarm) {
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM, .sigev_value.sival_ptr = alarm};
    event._sigev_un._tid = gettid();

    /* A process inherits its parent's blocked signals. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGVTALRM);
    return sigaction(SIGVTALRM, &action, NULL) == 0 && pthread_sigmask(SIG_UNBLOCK, &signals, NULL) == 0 &&
           timer_create(CLOCK_MONOTONIC, &event, &alarm->timer) == 0;
}

void alarm_set(script_alarm *alarm, int delay_ms) {
    if (!alarm->has_timer) alarm->has_timer = create_timer(alarm);
    if (!alarm->has_timer) return;
    struct itimerspec once = {.it_value = {delay_ms / 1000, delay_ms % 1000 * 1000000L}};
    alarm->is_set = true;
    if (timer_settime(alarm->timer, 0, &once, NULL) != 0) alarm->is_set = false;
}

void alarm_free(script_alarm *alarm) {
    if (alarm->has_timer) timer_delete(alarm->timer);
    alarm->has_timer = false;
    alarm->is_set = false;
}
