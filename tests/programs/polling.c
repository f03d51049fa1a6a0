// poll, select and epoll, which gives each variant its own pointers back.
#include "check.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

int main(void) {
    int idle = OK(eventfd(0, 0)), timer = OK(timerfd_create(CLOCK_MONOTONIC, 0)), epoll = OK(epoll_create(1));
    OK(timerfd_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000000}}, NULL));
    struct pollfd polled[] = {{idle, POLLIN}, {timer, POLLIN}, {-1, POLLIN}};
    CHECK(poll(polled, 3, -1) == 1 && !polled[0].revents && polled[1].revents == POLLIN);
    fd_set set = {0};
    FD_SET(idle, &set);
    FD_SET(timer, &set);
    struct timeval left = {50, 0};
    CHECK(select(timer + 1, &set, NULL, NULL, &left) == 1 && FD_ISSET(timer, &set) && !FD_ISSET(idle, &set));
    AGREE(left.tv_sec, left.tv_usec);
    void *pointers[] = {&set, malloc(1), main};
    for (int i = 0; i < 3; i++) {
        OK(epoll_ctl(epoll, i ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, timer, &(struct epoll_event){EPOLLIN, {pointers[i]}}));
        struct epoll_event *events = guarded(4 * sizeof *events);
        CHECK(epoll_wait(epoll, events, 4, -1) == 1 && events->data.ptr == pointers[i] && untouched(events + 1, 32));
        EXITS(CHILD(CHECK(epoll_wait(epoll, events, 4, -1) == 1 && events->data.ptr == pointers[i])), 0);
    }
    OK(epoll_ctl(epoll, EPOLL_CTL_DEL, timer, NULL));
    CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, 1) == 0);
}
