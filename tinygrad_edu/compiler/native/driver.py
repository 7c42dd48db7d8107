"""The loop over steps and tasks, and the threads that help with a task. Its code is the same for every program.

A task is a row of the table: its kernel (or 0, to stop if a check has failed), whether it is shared, the row's
length, and the kernel's addresses. Before each step come the patches, each a row (to, from, plus, per step).

A shared task is cut into one share for each thread. Each thread takes its own, and then any that nobody has begun.
So a result never depends on who did what, and a helper that is late, or absent as after a fork, costs only time.
"""

from __future__ import annotations

from .machine import IS_X86

# The words of the header. Those that threads fight over have a cache line each.
STEPS, FAILED, TASKS, TASKS_END, PATCHES, PATCHES_END, THREADS = range(7)
BUSY, TURN, TASK, DONE, CLAIMS = 16, 32, 33, 48, 64  # BUSY is how many threads are wanted, or 0 between runs
_PATIENCE = 60_000  # how often a helper looks for more work after the last step, before it ends: about a millisecond
# A rest of some tens of nanoseconds, for a thread that waits. ARM has no `pause`, but its barrier takes about as long.
_PAUSE = "call void @llvm.x86.sse2.pause()" if IS_X86 else "call void @llvm.aarch64.isb(i32 15)"


def _words(**places: int) -> str:
    return "\n  ".join(f"%{name} = getelementptr i64, ptr %header, i64 {place}" for name, place in places.items())


SOURCE = f"""
declare void @llvm.{"x86.sse2.pause()" if IS_X86 else "aarch64.isb(i32)"}

define i64 @steps(ptr %header) nounwind {{
entry:
  {_words(steps=STEPS, failed=FAILED, tasks=TASKS, tasks_end=TASKS_END, patches=PATCHES, patches_end=PATCHES_END)}
  %count = load i64, ptr %steps
  %first_task = load ptr, ptr %tasks
  %last_task = load ptr, ptr %tasks_end
  %first_patch = load ptr, ptr %patches
  %last_patch = load ptr, ptr %patches_end
  store i64 0, ptr %failed
  br label %each_step
each_step:
  %step = phi i64 [0, %entry], [%next_step, %step_done]
  %more = icmp slt i64 %step, %count
  br i1 %more, label %each_patch, label %finish
each_patch:
  %patch = phi ptr [%first_patch, %each_step], [%next_patch, %each_patch]
  %fields = load {{ptr, ptr, i64, i64}}, ptr %patch
  %to = extractvalue {{ptr, ptr, i64, i64}} %fields, 0
  %from = extractvalue {{ptr, ptr, i64, i64}} %fields, 1
  %plus = extractvalue {{ptr, ptr, i64, i64}} %fields, 2
  %per_step = extractvalue {{ptr, ptr, i64, i64}} %fields, 3
  %base = load i64, ptr %from
  %gone = mul i64 %step, %per_step
  %ahead = add i64 %gone, %plus
  %patched = add i64 %base, %ahead
  store i64 %patched, ptr %to
  %next_patch = getelementptr i64, ptr %patch, i64 4
  %patched_all = icmp eq ptr %next_patch, %last_patch
  br i1 %patched_all, label %each_task, label %each_patch
each_task:
  %task = phi ptr [%first_task, %each_patch], [%next_task, %task_done]
  %row = load {{ptr, i64, i64}}, ptr %task
  %kernel = extractvalue {{ptr, i64, i64}} %row, 0
  %kind = extractvalue {{ptr, i64, i64}} %row, 1
  %length = extractvalue {{ptr, i64, i64}} %row, 2
  %is_check = icmp eq ptr %kernel, null
  br i1 %is_check, label %check, label %work
check:
  %failures = load i64, ptr %failed
  %ok = icmp eq i64 %failures, 0
  br i1 %ok, label %task_done, label %finish
work:
  %is_alone = icmp eq i64 %kind, 0
  br i1 %is_alone, label %alone, label %together
alone:
  %table = getelementptr i64, ptr %task, i64 3
  call void %kernel(ptr %table, i64 0, i64 1)
  br label %task_done
together:
  call void @share_out(ptr %header, ptr %task)
  br label %task_done
task_done:
  %next_task = getelementptr i64, ptr %task, i64 %length
  %did_all = icmp eq ptr %next_task, %last_task
  br i1 %did_all, label %step_done, label %each_task
step_done:
  %next_step = add i64 %step, 1
  br label %each_step
finish:
  ret i64 %step
}}

define internal void @share_out(ptr %header, ptr %row) nounwind {{
entry:
  {_words(threads=THREADS, turn=TURN, task=TASK, done=DONE)}
  %shares = load i64, ptr %threads
  %last = load atomic i64, ptr %turn monotonic, align 8
  %now = add i64 %last, 1
  store ptr %row, ptr %task
  store atomic i64 %now, ptr %turn release, align 8
  call void @take_shares(ptr %header, i64 %now, i64 0)
  %all = mul i64 %now, %shares
  br label %wait
wait:
  %finished = load atomic i64, ptr %done acquire, align 8
  %is_over = icmp eq i64 %finished, %all
  br i1 %is_over, label %over, label %pause
pause:
  {_PAUSE}
  br label %wait
over:
  ret void
}}

define internal void @take_shares(ptr %header, i64 %now, i64 %me) nounwind {{
entry:
  {_words(threads=THREADS, task=TASK, done=DONE, claims=CLAIMS)}
  %shares = load i64, ptr %threads
  %last = sub i64 %now, 1
  br label %each
each:
  %k = phi i64 [0, %entry], [%next, %on]
  %round = add i64 %me, %k
  %share = urem i64 %round, %shares
  %claim = getelementptr [16 x i64], ptr %claims, i64 %share
  %held = load atomic i64, ptr %claim monotonic, align 8
  %is_free = icmp eq i64 %held, %last
  br i1 %is_free, label %try, label %on
try:
  %swap = cmpxchg ptr %claim, i64 %last, i64 %now acq_rel monotonic
  %is_mine = extractvalue {{i64, i1}} %swap, 1
  br i1 %is_mine, label %work, label %on
work:
  %row = load ptr, ptr %task
  %kernel = load ptr, ptr %row
  %table = getelementptr i64, ptr %row, i64 3
  call void %kernel(ptr %table, i64 %share, i64 %shares)
  %before = atomicrmw add ptr %done, i64 1 release
  br label %on
on:
  %next = add i64 %k, 1
  %more = icmp ult i64 %next, %shares
  br i1 %more, label %each, label %over
over:
  ret void
}}

define void @help(ptr %header, i64 %me) nounwind {{
entry:
  {_words(busy=BUSY, turn=TURN)}
  br label %look
look:
  %seen = phi i64 [0, %entry], [%now, %work], [%seen, %rest]
  %waited = phi i64 [0, %entry], [0, %work], [%longer, %rest]
  %now = load atomic i64, ptr %turn acquire, align 8
  %is_old = icmp eq i64 %now, %seen
  br i1 %is_old, label %rest, label %work
work:
  call void @take_shares(ptr %header, i64 %now, i64 %me)
  br label %look
rest:
  {_PAUSE}
  %running = load atomic i64, ptr %busy monotonic, align 8
  %is_idle = icmp eq i64 %running, 0
  %is_wanted = icmp ult i64 %me, %running
  %idle = zext i1 %is_idle to i64
  %longer = add i64 %waited, %idle
  %has_time = icmp ult i64 %longer, {_PATIENCE}
  %is_patient = select i1 %is_idle, i1 %has_time, i1 %is_wanted
  br i1 %is_patient, label %look, label %over
over:
  ret void
}}
"""
