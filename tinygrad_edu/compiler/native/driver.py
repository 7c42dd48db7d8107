"""The loop over steps, and the threads that help with a kernel. Its code is the same for every program.

All that changes from run to run is in one array of words, the header: the driver's own, then the arguments of a call,
then each kernel's table of addresses. `listing.py` writes the function `@step`, as calls of the functions here.

A shared kernel's work is cut into one share for each thread. Each takes its own, and then any that nobody has begun.
So a result never depends on who did what, and a helper that is late, or absent as after a fork, costs only time.
"""

from .machine import IS_X86

# The words of the header. Those that threads fight over have a cache line each.
STEPS, FAILED, THREADS = range(3)
BUSY, TURN, KERNEL, TABLE, DONE, CLAIMS = 16, 32, 33, 34, 48, 64  # BUSY is how many threads are wanted, or 0
MOST_THREADS = 8
ARGUMENTS = CLAIMS + 16 * MOST_THREADS
_PATIENCE = 60_000  # how often a helper looks for more work after the last step, before it ends: about a millisecond
# A rest of some tens of nanoseconds, for a thread that waits. ARM has no `pause`, but its barrier takes about as long.
_PAUSE = "call void @llvm.x86.sse2.pause()" if IS_X86 else "call void @llvm.aarch64.isb(i32 15)"


def _words(**places: int | str) -> str:
    return "\n  ".join(f"%{name} = getelementptr i64, ptr %header, i64 {place}" for name, place in places.items())


def step_function(stages: list[list[str]]) -> str:
    """It goes through the lines of each stage in turn, and gives false as soon as a check has failed."""
    check = "%ok{0} = call i1 @passed(ptr %header)\n  br i1 %ok{0}, label %stage{0}, label %stop\nstage{0}:"
    body = "\n  ".join(line for k, lines in enumerate(stages) for line in (check.format(k), *lines))
    return f"define internal i1 @step(ptr %header, i64 %step) {{\n  {body}\n  ret i1 true\nstop:\n  ret i1 false\n}}\n"


SOURCE = f"""
define i64 @steps(ptr %header) nounwind {{
entry:
  {_words(steps=STEPS, failed=FAILED)}
  %count = load i64, ptr %steps
  store i64 0, ptr %failed
  br label %each
each:
  %step = phi i64 [0, %entry], [%next, %take]
  %more = icmp slt i64 %step, %count
  br i1 %more, label %take, label %over
take:
  %ok = call i1 @step(ptr %header, i64 %step)
  %next = add i64 %step, 1
  br i1 %ok, label %each, label %over
over:
  ret i64 %step
}}

define internal i1 @passed(ptr %header) nounwind {{
  {_words(failed=FAILED)}
  %failures = load i64, ptr %failed
  %ok = icmp eq i64 %failures, 0
  ret i1 %ok
}}

; header[to] = header[from] + plus + step * stride
define internal void @set(ptr %header, i64 %to, i64 %from, i64 %plus, i64 %step, i64 %stride) nounwind {{
  {_words(target="%to", source="%from")}
  %start = load i64, ptr %source
  %gone = mul i64 %step, %stride
  %ahead = add i64 %gone, %plus
  %word = add i64 %start, %ahead
  store i64 %word, ptr %target
  ret void
}}

define internal void @alone(ptr %header, ptr %kernel, i64 %at) nounwind {{
  {_words(table="%at")}
  call void %kernel(ptr %table, i64 0, i64 1)
  ret void
}}

define internal void @shared(ptr %header, ptr %kernel, i64 %at) nounwind {{
entry:
  {_words(threads=THREADS, turn=TURN, its_kernel=KERNEL, its_table=TABLE, done=DONE, table="%at")}
  %shares = load i64, ptr %threads
  %last = load atomic i64, ptr %turn monotonic, align 8
  %now = add i64 %last, 1
  store ptr %kernel, ptr %its_kernel
  store ptr %table, ptr %its_table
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
  {_words(threads=THREADS, its_kernel=KERNEL, its_table=TABLE, done=DONE, claims=CLAIMS)}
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
  %kernel = load ptr, ptr %its_kernel
  %table = load ptr, ptr %its_table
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
