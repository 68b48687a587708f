"""A world's database, for what cannot be seen from outside: where a thread is, and what has been pruned."""

import os
import sqlite3
import uuid
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import make_url

from bot.store.threads import thread_id


@pytest.fixture
def postgres_url():
    if not (server := os.environ.get("TEST_POSTGRES_URL")):
        pytest.skip("needs a Postgres server in TEST_POSTGRES_URL: run it through scripts/with-postgres")
    name = f"faults_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield make_url(server).set(database=name).render_as_string(hide_password=False)
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def query(world, sql):
    """The first column of each row."""
    if url := world.env.get("SAYSO_DATABASE_URL"):
        connection = psycopg.connect(url, autocommit=True)
    else:
        connection = sqlite3.connect(world.home / "sayso.db", timeout=30, isolation_level=None)
    with closing(connection):
        cursor = connection.execute(sql)
        return [row[0] for row in cursor.fetchall()] if cursor.description else []


def id_of(thread):
    return thread_id(thread.channel, thread.ts)


def workspace(thread, column="state"):
    found = query(thread.world, f"SELECT {column} FROM workspaces WHERE thread_id = '{id_of(thread)}'")
    return found[0] if found else None


def folder_of(thread, worker=None):
    """The host's folder of the thread's sandbox, or None."""
    return next(((worker or thread.world.worker).home / "workspaces").glob(f"sayso-{id_of(thread)}-*"), None)


def inside(thread, path, worker=None):
    """The host's path of `workspace/NAME` or `tmp/NAME` in the thread's sandbox, or None if it is absent."""
    folder = folder_of(thread, worker)
    return folder / "sayso-disk" / path if folder and (folder / "sayso-disk" / path).exists() else None


def name_of(worker):
    return (worker.home / "worker").read_text()


def owner(thread):
    (name,) = query(thread.world, f"SELECT worker FROM threads WHERE id = '{id_of(thread)}'")
    return next(worker for worker in thread.world.workers if name_of(worker) == name)
