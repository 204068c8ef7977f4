-- A guest's row has a basket and no user.
ALTER TABLE ratings ALTER user_id DROP NOT NULL;
ALTER TABLE ratings ADD COLUMN event VARCHAR;
ALTER TABLE ratings ADD COLUMN basket_id VARCHAR;

CREATE TABLE event_types (
    event VARCHAR PRIMARY KEY,
    role VARCHAR NOT NULL CHECK (role IN ('goal', 'interest', 'undo', 'dislike', 'ignore')),
    weight DOUBLE NOT NULL DEFAULT 1 CHECK (weight BETWEEN 0 AND 1e6)
);
