"""How machine code asks Python for a kernel that has not been compiled yet.

Machine code can neither go on without an address nor unwind. So it asks until the slot is filled,
and what a signal's handler has raised on the way is raised again later. Only a kernel that does not
compile fails each time. A kernel that is cleaning up after an error may need another, and Python
cannot run until that error is set aside.
"""

RESOLVE = """
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_Restore(ptr, ptr, ptr)
declare i32 @PyErr_GivenExceptionMatches(ptr, ptr)
declare void @PyErr_NormalizeException(ptr, ptr, ptr)
declare void @PyErr_SetObject(ptr, ptr)
declare void @PyErr_SetInterrupt()
declare void @PyErr_Print()
declare void @Py_FatalError(ptr)
declare i32 @Py_AddPendingCall(ptr, ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyObject_CallOneArg(ptr, ptr)
declare ptr @PyObject_Type(ptr)
@tensorarray.fill_slot = external global i8
@tensorarray.interrupt = external global i8
@reason = private constant [33 x i8] c"tensorarray cannot make a kernel\\00"

define private i32 @raise_again(ptr %error) nounwind {
  %kind = call ptr @PyObject_Type(ptr %error)
  call void @PyErr_SetObject(ptr %kind, ptr %error)
  call void @Py_DecRef(ptr %kind)
  call void @Py_DecRef(ptr %error)
  ret i32 -1
}

define private ptr @take_error() nounwind {
  %kind.p = alloca ptr
  %value.p = alloca ptr
  %trace.p = alloca ptr
  call void @PyErr_Fetch(ptr %kind.p, ptr %value.p, ptr %trace.p)
  call void @PyErr_NormalizeException(ptr %kind.p, ptr %value.p, ptr %trace.p)
  %kind = load ptr, ptr %kind.p
  %value = load ptr, ptr %value.p
  %trace = load ptr, ptr %trace.p
  call void @Py_DecRef(ptr %kind)
  call void @Py_DecRef(ptr %trace)
  ret ptr %value
}

define private i64 @fill(i64 %slot, i32 %tries) nounwind {
  %number = call ptr @PyLong_FromLongLong(i64 %slot)
  %result = call ptr @PyObject_CallOneArg(ptr @tensorarray.fill_slot, ptr %number)
  call void @Py_DecRef(ptr %number)
  call void @Py_DecRef(ptr %result)
  %place = inttoptr i64 %slot to ptr
  %found = load i64, ptr %place
  %is_filled = icmp ne i64 %found, 0
  %is_quiet = icmp ne ptr %result, null
  br i1 %is_quiet, label %done, label %raised
raised:
  %has_tries = icmp ne i32 %tries, 0
  %goes_on = or i1 %is_filled, %has_tries
  br i1 %goes_on, label %caught, label %fatal
fatal:
  call void @PyErr_Print()
  call void @Py_FatalError(ptr @reason)
  unreachable
caught:
  %error = call ptr @take_error()
  br i1 %is_filled, label %later, label %again
again:
  %fewer = sub i32 %tries, 1
  call i64 @fill(i64 %slot, i32 %fewer)
  br label %later
later:
  %matches = call i32 @PyErr_GivenExceptionMatches(ptr %error, ptr @tensorarray.interrupt)
  %is_interrupt = icmp ne i32 %matches, 0
  br i1 %is_interrupt, label %interrupt, label %other
interrupt:  ; As a signal, which a model's endless loop also looks for.
  call void @Py_DecRef(ptr %error)
  call void @PyErr_SetInterrupt()
  br label %done
other:
  call i32 @Py_AddPendingCall(ptr @raise_again, ptr %error)
  br label %done
done:
  %address = load i64, ptr %place
  ret i64 %address
}

define i64 @resolve(i64 %slot) nounwind {
  %kind.p = alloca ptr
  %value.p = alloca ptr
  %trace.p = alloca ptr
  %state = call i32 @PyGILState_Ensure()
  call void @PyErr_Fetch(ptr %kind.p, ptr %value.p, ptr %trace.p)
  %address = call i64 @fill(i64 %slot, i32 8)
  %kind = load ptr, ptr %kind.p
  %value = load ptr, ptr %value.p
  %trace = load ptr, ptr %trace.p
  call void @PyErr_Restore(ptr %kind, ptr %value, ptr %trace)
  call void @PyGILState_Release(i32 %state)
  ret i64 %address
}
"""
