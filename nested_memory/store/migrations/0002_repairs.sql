-- The memories that the checks refused, as JSON, to be shown in the second request.
ALTER TABLE repairs ADD COLUMN refused TEXT NOT NULL DEFAULT '[]';

-- A refused text may quote any memory that the model was shown, so none outlives a forget.
CREATE TRIGGER repairs_forget AFTER DELETE ON memories BEGIN
    UPDATE repairs SET refused = '[]' WHERE refused != '[]';
END;
