// The browser's IndexedDB, as a table of records by id.

const TABLE = "conversations";

/** @type {Promise<IDBDatabase> | undefined} */
let connection;

/** @returns {Promise<IDBDatabase>} */
function connect() {
  return new Promise((resolve, reject) => {
    // No version is named, so that this release still opens a database that a later one has upgraded.
    const request = indexedDB.open("samovar");
    request.onupgradeneeded = () => request.result.createObjectStore(TABLE, { keyPath: "id" });
    request.onerror = () => reject(request.error);
    request.onsuccess = () => {
      const database = request.result;
      database.onclose = database.onversionchange = () => {
        database.close();
        connection = undefined;
      };
      resolve(database);
    };
  });
}

/**
 * Settles once the transaction has been committed, since only then is a full disk reported.
 * @param {IDBTransactionMode} mode
 * @param {(table: IDBObjectStore, fail: (error: unknown) => void) => IDBRequest} work
 * @returns {Promise<any>}  the result of the work's request
 */
async function transact(mode, work) {
  connection = connection ?? connect();
  const database = await connection.catch((error) => {
    connection = undefined;
    throw error;
  });
  return new Promise((resolve, reject) => {
    const transaction = database.transaction(TABLE, mode);
    const request = work(transaction.objectStore(TABLE), reject);
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

/** @returns {Promise<{ id: string }[]>} */
export const readAllRecords = () => transact("readonly", (table) => table.getAll());

/** @type {(id: string) => Promise<unknown>} */
export const readRecord = (id) => transact("readonly", (table) => table.get(id));

/** @type {(id: string) => Promise<void>} */
export const removeRecord = (id) => transact("readwrite", (table) => table.delete(id));

/**
 * Reads and writes in one transaction, so that no other tab can write in between.
 * @param {string} id
 * @param {(stored: unknown) => object} change  if it throws, the record stays as it is
 */
export async function updateRecord(id, change) {
  await transact("readwrite", (table, fail) => {
    const request = table.get(id);
    request.onsuccess = () => {
      try {
        table.put(change(request.result));
      } catch (error) {
        fail(error);
      }
    };
    return request;
  });
}
