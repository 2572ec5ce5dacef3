// The record of one holder's requests: the audit file, and what was changed.
import type { ResourceAccess } from '../../kube/rbac.js';
import { type AuditEvent, formatAuditEvent } from './audit-event.js';
import { createAuditFile } from './audit-file.js';

export interface RecordedWrite extends ResourceAccess {
  readonly context: string;
  /** False if the server's answer never came. */
  readonly isCertain: boolean;
}

export interface Journal {
  /** Whether reads are recorded too. */
  readonly hasFile: boolean;
  /** Calls `request`, which writes its own lines, if the file accepts them. */
  track<T>(request: () => Promise<T>): Promise<T>;
  /** Throws if the line cannot be written. */
  append(event: AuditEvent): void;
  readonly onChange?: (change: RecordedWrite) => void;
  /** Resolves once every request under way has its last line. */
  close(): Promise<void>;
}

export function createJournal(file: string | undefined, onChange?: Journal['onChange']): Journal {
  const audit = file === undefined ? undefined : createAuditFile(file);
  const active = new Set<Promise<unknown>>();
  return {
    hasFile: audit !== undefined,
    async track(request) {
      audit?.check();
      const answer = request();
      active.add(answer);
      return answer.finally(() => active.delete(answer));
    },
    append: (event) => audit?.append(formatAuditEvent(event)),
    onChange,
    async close() {
      while (active.size > 0) await Promise.allSettled(active);
      audit?.close();
    },
  };
}
