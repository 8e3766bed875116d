"""A Celery application. CELERY_BROKER_URL and CELERY_RESULT_BACKEND say where its server is."""

from celery import Celery

app = Celery("tasks")


@app.task
def add(a, b):
    return a + b


@app.task
def total(numbers):
    return sum(numbers)


@app.task(bind=True)
def succeed_at_last(task):
    if task.request.retries < 2:
        raise task.retry(countdown=0)
    return task.request.retries
