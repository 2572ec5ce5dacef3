import { type Upkeep, watchObjects } from '../kube/watch.js';
import type { WatchEvent, WatchOptions } from '../kube/watch-options.js';
import type { Connection } from './connection.js';
import { createFetch } from '../client/fetch.js';
import { openSession } from '../client/open.js';
import { acceptOptions, CONNECT_OPTIONS, type ConnectOptions } from '../client/options.js';
import type { Session } from '../client/session.js';
import { createUpgrade } from '../client/upgrade.js';

const sessions = new WeakMap<Connection, Session>();

export function toConnection(session: Session, upkeep?: Upkeep): Connection {
  const connection: Connection = {
    target: session.target,
    fetch: createFetch(session),
    upgrade: createUpgrade(session),
    watch: <Item>(path: string, options?: WatchOptions) =>
      watchObjects(session, path, options, upkeep) as AsyncGenerator<WatchEvent<Item>, void>,
    close: () => session.close(),
    [Symbol.asyncDispose]: () => session.close(),
  };
  sessions.set(connection, session);
  return connection;
}

/** Nothing for an object that `connect()` did not return. */
export function sessionOf(connection: unknown): Session | undefined {
  return sessions.get(connection as Connection);
}

export async function openConnection(options: ConnectOptions = {}): Promise<Connection> {
  return toConnection(await openSession(acceptOptions(options, CONNECT_OPTIONS, 'connect')));
}
