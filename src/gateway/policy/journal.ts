// The record of one holder's requests: the audit file, and what was changed.
import type { ResourceAccess } from '../../kube/rbac.js';
import { type AuditEvent, formatAuditEvent } from './audit-event.js';
import { createAuditFile } from './audit-file.js';

export interface Change extends ResourceAccess {
  readonly context: string;
  /** False if the server's answer never came. */
  readonly isCertain: boolean;
}

export interface Journal {
  /** Whether reads are recorded too. */
  readonly hasFile: boolean;
  /** Throws unless the file accepts lines. Returns the function to call once the request has its last line. */
  begin(): () => void;
  /** Throws if the line cannot be written. */
  append(event: AuditEvent): void;
  readonly onChange?: (change: Change) => void;
  /** Resolves once every request under way has its last line. */
  close(): Promise<void>;
}

export function createJournal(file: string | undefined, onChange?: Journal['onChange']): Journal {
  const audit = file === undefined ? undefined : createAuditFile(file);
  let active = 0;
  const closers: (() => void)[] = [];
  let isClosed = false;
  const closeIfIdle = (): void => {
    if (!isClosed || active > 0) return;
    audit?.close();
    for (const resolve of closers.splice(0)) resolve();
  };
  return {
    hasFile: audit !== undefined,
    begin() {
      audit?.check();
      active += 1;
      return () => {
        active -= 1;
        closeIfIdle();
      };
    },
    append: (event) => audit?.append(formatAuditEvent(event)),
    onChange,
    close: () =>
      new Promise((resolve) => {
        isClosed = true;
        closers.push(resolve);
        closeIfIdle();
      }),
  };
}
