"""Inserts rising numbers on whichever member leads, and logs each that was acknowledged."""

import itertools
import time

import psycopg2

DSN = "host=127.0.0.1,127.0.0.1 port=5432,5433 user=postgres target_session_attrs=read-write connect_timeout=10"


def main() -> None:
    cursor = None
    with open("/run/acknowledged", "w", buffering=1) as log:
        for number in itertools.count():
            time.sleep(0.2)
            try:
                if cursor is None:
                    connection = psycopg2.connect(DSN)
                    connection.autocommit = True
                    cursor = connection.cursor()
                cursor.execute("insert into writes values (%s)", (number,))
                print(number, file=log)
            except psycopg2.Error:
                cursor = None


main()
