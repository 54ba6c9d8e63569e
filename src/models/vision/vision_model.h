// The part of a model that turns a picture into rows for the decoder:
//
//   picture -> tiles of patches -> tower -> merged patches -> projector -> rows
//
// The tower and the projector are plans, which any back end runs. Each takes its input through ops::ReadMedia, and
// outputs a row for each row. The steps between them change the number of rows, and are done on the host.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "media/picture.h"
#include "plan/plan.h"

namespace samovar {

// Rows that lie in a rectangle, such as the patches of a tile.
struct RowGrid {
  size_t lines = 0;
  size_t columns = 0;
  std::vector<float> values;  // [line][column][width]

  size_t count() const { return lines * columns; }
};

// What replaces the chat template's placeholder for one picture: texts, in which control tokens count, and rows.
struct PictureLayout {
  struct Piece {
    std::string text;
    size_t row_count = 0;  // these follow the text
  };
  std::vector<Piece> pieces;
  size_t grid_columns = 0;  // see MediaSpan; if set, one piece has all rows

  size_t row_count() const {
    size_t count = 0;
    for (const Piece& piece : pieces) count += piece.row_count;
    return count;
  }
};

// The user's bounds on the rows of one picture, for a model that can vary them.
struct PictureLimits {
  std::optional<size_t> min_rows;
  std::optional<size_t> max_rows;
};

struct VisionModel {
  std::string kind;         // the projector's type, as an mmproj file names it
  std::string placeholder;  // the control token that the model's chat template writes for a picture
  std::string marker;       // all that its template writes for one, for places where a template takes only text
  std::string settings;     // all besides the plans that decides a picture's rows, as text for a hash

  Plan tower;                     // it has at most one KV cache, which its layers write in turn
  std::optional<Plan> projector;  // empty if the tower gives the rows itself
  size_t max_patches = 0;         // in one tile
  size_t max_tile_rows = 0;       // the most rows that one tile becomes

  // Throws for a size that the model cannot take. Any number of threads may call these three at once.
  std::function<PictureLayout(PictureSize)> layout_of;
  std::function<std::vector<RowGrid>(const Picture&)> tiles_of;  // the tower's inputs, in the order of their rows
  std::function<RowGrid(const RowGrid&)> merge;                  // from the tower's output to the projector's input

  size_t row_width() const { return projector ? projector->output_width() : tower.output_width(); }
};

}  // namespace samovar
