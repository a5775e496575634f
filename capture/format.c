#include "capture/format.h"

#include <stdio.h>

#include "base/text.h"

#define TABLE(name, rest)                                                                                              \
    { #name, "CREATE TABLE " #name " " rest }
#define TABLE_BY_STEP(name, rest)                                                                                      \
    { #name, "CREATE TABLE " #name " " rest, "CREATE INDEX " #name "_by_step ON " #name " (step)" }

// SQLite stores NaN as NULL and may turn -0.0 into 0.0, so whatever decides a verdict is also stored as bits. Readers
// hold a file to these very texts, so they are part of the format down to the spaces.
const sb_table sb_run_tables[] = {
    TABLE(checksum, "(value INTEGER NOT NULL)"), // first, so that it lies in the file's second page
    TABLE(run, "(key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID"),
    TABLE(config, "(key TEXT NOT NULL, value TEXT NOT NULL, role TEXT NOT NULL, layer TEXT NOT NULL)"),
    TABLE(stretches, "(first_step INTEGER PRIMARY KEY, started TEXT NOT NULL, ended TEXT NOT NULL,\n"
                     "  status TEXT NOT NULL)"),
    TABLE(environment, "(key TEXT NOT NULL, value TEXT NOT NULL, role TEXT NOT NULL, stretch INTEGER NOT NULL)"),
    TABLE(seeds, "(stream TEXT NOT NULL, seed TEXT NOT NULL, purpose TEXT NOT NULL)"),
    TABLE(data, "(name TEXT NOT NULL, split TEXT NOT NULL, path TEXT NOT NULL, samples INTEGER NOT NULL,\n"
                "  file_sha256 TEXT NOT NULL, sha256 TEXT NOT NULL, unordered TEXT NOT NULL, classes TEXT NOT NULL)"),
    TABLE(files, "(data TEXT, first INTEGER, digests BLOB NOT NULL, size INTEGER NOT NULL, lines BLOB NOT NULL,\n"
                 "  PRIMARY KEY (data, first))"),
    // The key's columns come first: otherwise SQLite 3.40's check may see NULLs in them.
    TABLE(kernels,
          "(stretch INTEGER, shard INTEGER, place TEXT, phase TEXT, op TEXT, shape TEXT, primitive TEXT,\n"
          "  kernel TEXT, problem TEXT, settings TEXT, output TEXT, samples INTEGER, workspace INTEGER,\n"
          "  step INTEGER, PRIMARY KEY (stretch, shard, place, phase, op, shape, primitive, kernel, problem))\n"
          "  WITHOUT ROWID"),
    TABLE(metrics, "(step INTEGER, name TEXT, value REAL, bits INTEGER NOT NULL, subject TEXT NOT NULL,\n"
                   "  rounding REAL NOT NULL, PRIMARY KEY (step, name)) WITHOUT ROWID"),
    TABLE(step_records, "(step INTEGER PRIMARY KEY, epoch INTEGER NOT NULL, loss REAL, loss_bits INTEGER NOT NULL,\n"
                        "  lr REAL NOT NULL, settings INTEGER NOT NULL, sample_count INTEGER NOT NULL,\n"
                        "  hashes BLOB NOT NULL, chain BLOB NOT NULL, samples BLOB)"),
    TABLE(traces, "(step INTEGER, stage INTEGER, shard INTEGER, start INTEGER, program INTEGER NOT NULL,\n"
                  "  arguments INTEGER NOT NULL, shapes INTEGER NOT NULL, hashes BLOB NOT NULL, sketches BLOB,\n"
                  "  PRIMARY KEY (step, stage, shard, start))"),
    TABLE(ops, "(program INTEGER, seq INTEGER, phase TEXT NOT NULL, op TEXT NOT NULL, place TEXT NOT NULL,\n"
               "  source TEXT NOT NULL, inputs TEXT NOT NULL, PRIMARY KEY (program, seq)) WITHOUT ROWID"),
    TABLE(outputs, "(program INTEGER, seq INTEGER, output INTEGER, slot INTEGER NOT NULL, name TEXT NOT NULL,\n"
                   "  PRIMARY KEY (program, seq, output)) WITHOUT ROWID"),
    TABLE_BY_STEP(samples, "(step INTEGER, shard INTEGER, names TEXT NOT NULL, hashes BLOB NOT NULL)"),
    TABLE_BY_STEP(results, "(step INTEGER, shard INTEGER, pairs BLOB NOT NULL)"),
    TABLE(remarks, "(text TEXT NOT NULL, kind TEXT NOT NULL)"),
    TABLE(band, "(step INTEGER, name TEXT, low REAL NOT NULL, high REAL NOT NULL, PRIMARY KEY (step, name))\n"
                "  WITHOUT ROWID"),
    TABLE(lists, "(id INTEGER PRIMARY KEY, keys BLOB NOT NULL)"),
    TABLE(texts, "(id INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, text TEXT NOT NULL UNIQUE)"),
    {0},
};

static const char views[] =
    "CREATE VIEW steps AS SELECT step, epoch, loss, lr, texts.text AS settings, sample_count,\n"
    "  lower(hex(substr(hashes, 1, 8))) AS samples, lower(hex(substr(hashes, 9, 8))) AS inputs,\n"
    "  lower(hex(substr(hashes, 17, 8))) AS buffers, lower(hex(substr(hashes, 25, 8))) AS gradients,\n"
    "  lower(hex(substr(hashes, 33, 8))) AS weights, lower(hex(substr(hashes, 41, 8))) AS optimizer,\n"
    "  lower(hex(chain)) AS chain\n"
    "FROM step_records JOIN texts ON texts.id = settings;\n"
    "CREATE VIEW tensors AS SELECT step, stage, CASE stage WHEN 2 THEN shard END AS shard, start + seq AS seq,\n"
    "  output, phase, op, place, source, name, inputs,\n"
    "  (SELECT text FROM lists, texts WHERE lists.id = arguments AND key = substr(keys, 4 * seq + 1, 4)) AS "
    "arguments,\n"
    "  (SELECT text FROM lists, texts WHERE lists.id = shapes AND key = substr(keys, 4 * slot + 1, 4)) AS shape,\n"
    "  lower(hex(substr(hashes, 8 * slot + 1, 8))) AS hash, substr(sketches, 80 * slot + 1, 80) AS sketch\n"
    "FROM traces CROSS JOIN ops USING (program) CROSS JOIN outputs USING (program, seq);\n";

sb_status sb_create_tables(sb_database *database) {
    char marks[80];
    snprintf(marks, sizeof marks, "PRAGMA application_id = %d; PRAGMA user_version = %d", SB_APPLICATION_ID,
             SB_FORMAT_VERSION);
    SB_TRY(sb_database_script(database, marks));
    for (const sb_table *table = sb_run_tables; table->name; table++) {
        SB_TRY(sb_database_script(database, table->definition));
        if (table->index)
            SB_TRY(sb_database_script(database, table->index));
    }
    return sb_database_script(database, views);
}

static sb_status expect_ours(void *database, sqlite3_stmt *row) {
    const char *sql = sb_column_text(row, 2);
    for (const sb_table *table = sb_run_tables; table->name; table++)
        if (sb_equal(sql, table->definition) || (table->index && sb_equal(sql, table->index)))
            return SB_OK;
    return SB_FAIL_DAMAGED((sb_database *)database, "its %.20s '%.100s' is not one that samebits wrote",
                           sb_column_text(row, 0), sb_column_text(row, 1));
}

sb_status sb_check_tables(sb_database *database) {
    // What SQLite makes of a row goes by its text alone. One with none is the index of a table's key.
    return sb_database_query(
        database, "SELECT type, name, sql FROM sqlite_master WHERE CAST(sql AS TEXT) NOT LIKE 'CREATE VIEW %'", NULL,
        expect_ours, database);
}

void sb_pack_hash(uint8_t *bytes, uint64_t hash) {
    sb_store_le(bytes, __builtin_bswap64(hash), SB_HASH_BYTES);
}

void sb_pack_sketch(uint8_t *bytes, const sb_fingerprint *fingerprint) {
    for (int i = 0; i < SB_SKETCH_SUMS; i++, bytes += 8)
        sb_store_le(bytes, sb_double_bits(fingerprint->sketch.sum[i]), 8);
    sb_store_le(bytes, sb_double_bits(fingerprint->sketch.norm), 8);
    sb_store_le(bytes + 8, (uint64_t)fingerprint->non_finite, 8);
}

void sb_unpack_sketch(const uint8_t *bytes, sb_fingerprint *fingerprint) {
    for (int i = 0; i < SB_SKETCH_SUMS; i++, bytes += 8)
        fingerprint->sketch.sum[i] = sb_double_from_bits(sb_load_le(bytes, 8));
    fingerprint->sketch.norm = sb_double_from_bits(sb_load_le(bytes, 8));
    fingerprint->non_finite = (int64_t)sb_load_le(bytes + 8, 8);
}
