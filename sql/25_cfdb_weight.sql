-- How much a rating or a total speaks for an item's neighbours; null where it says nothing.
-- As a FLOAT, so that contributions are, and their sum as a DOUBLE is the same in any order.
CREATE OR REPLACE MACRO cfdb_weight(model_name, amount) AS
(
    -- if ratings
    amount - cfdb_model(model_name)['neutral']
    -- end
    -- if counts
    CASE WHEN amount > 0 THEN
        CASE cfdb_model(model_name)['weight']
            WHEN 'log' THEN log2(1 + amount) WHEN 'raw' THEN amount ELSE 1
        END
    END
    -- end
)::FLOAT;
